package runtimes

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/heddle/heddle/framework"
)

func init() { adapters[framework.TensorFlow] = tensorFlow{} }

// tensorFlow renders TF_CONFIG, in which each process is a task with a port of its own.
type tensorFlow struct{}

func (tensorFlow) traits() traits {
	return traits{allListen: true, onlyWellKnownRoles: true, serverRole: parameterServer}
}

func (tensorFlow) variables(t *Table) func(position) map[string]string {
	type task struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
	}
	var byRank []task
	cluster := map[string][]string{}
	for _, member := range t.members {
		for local := range member.Processes {
			kind := tfType(member.Role, local)
			byRank = append(byRank, task{kind, len(cluster[kind])})
			cluster[kind] = append(cluster[kind], member.address(local))
		}
	}
	return func(p position) map[string]string {
		own, peers := byRank[p.rank], maps.Clone(cluster)
		if own.Type != evaluator {
			delete(peers, evaluator) // Trainers would wait for them to join.
		}
		config, _ := json.Marshal(map[string]any{"cluster": peers, "task": own}) // It holds only strings and numbers.
		return map[string]string{"TF_CONFIG": string(config)}
	}
}

// tfType makes workers of a chief's other processes, since a cluster has one chief.
func tfType(role string, local int) string {
	kind := strings.ToLower(role)
	if !isWellKnown(kind) || local > 0 && (kind == chief || kind == master) {
		return worker
	}
	return kind
}

func (tensorFlow) defaults(*Table, Member) map[string]string { return nil }

func (tensorFlow) nodeDefaults(Node) map[string]string { return nil }
