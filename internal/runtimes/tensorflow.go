package runtimes

import (
	"encoding/json"
	"fmt"
	"strings"
)

// tensorFlow renders TF_CONFIG, in which each process is a task with a port of its own.
type tensorFlow struct {
	cluster map[string][]string
	// tasks are by rank.
	tasks []tfTask
}

type tfTask struct {
	Type  string `json:"type"`
	Index int    `json:"index"`
}

func newTensorFlow(members []Member) tensorFlow {
	t := tensorFlow{cluster: map[string][]string{}}
	for _, member := range members {
		for local := range member.Processes {
			kind := tfType(member.Role, local)
			t.tasks = append(t.tasks, tfTask{kind, len(t.cluster[kind])})
			t.cluster[kind] = append(t.cluster[kind], member.address(local))
		}
	}
	return t
}

// tfType makes workers of a chief's other processes, since a cluster has one chief.
func tfType(role string, local int) string {
	kind := strings.ToLower(role)
	if !isWellKnown(kind) || local > 0 && (kind == chief || kind == master) {
		return worker
	}
	return kind
}

// variables lists evaluators only to themselves: the others would wait for them.
func (t tensorFlow) variables(p place) map[string]string {
	task, cluster := t.tasks[p.rank], map[string][]string{}
	for kind, addresses := range t.cluster {
		if kind != evaluator || task.Type == evaluator {
			cluster[kind] = addresses
		}
	}
	config, err := json.Marshal(map[string]any{"cluster": cluster, "task": task})
	if err != nil {
		panic(fmt.Sprintf("strings and numbers failed to marshal: %v", err))
	}
	return map[string]string{"TF_CONFIG": string(config)}
}

func (tensorFlow) defaults(int) map[string]string { return nil }
