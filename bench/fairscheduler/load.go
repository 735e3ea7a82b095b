package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/test/support/hadooppeer"
	"github.com/heddle/heddle/yarn"
)

const (
	nodes  = 1000
	queues = 100
	apps   = 1000
	// idleFactor is how many idle queues and applications join each busy one.
	idleFactor = 10
)

// load is a shape of queue tree. Its leaves are dealt among the parents, or hang
// from root if there are none.
type load struct {
	name    string
	policy  string
	parents int
}

var loads = []load{
	{"100 under root, `fair`", "fair", 0},
	{"10 in each of 10 parents, `fair`", "fair", 10},
	{"10 in each of 10 parents, `drf`", "drf", 10},
}

func (l load) leaf(i int) string {
	if l.parents == 0 {
		return fmt.Sprintf("root.q%d", i)
	}
	return fmt.Sprintf("root.p%d.q%d", i%l.parents, i)
}

func (l load) file(leaves int) []byte {
	groups := make([]string, max(l.parents, 1))
	for i := range leaves {
		groups[i%len(groups)] += fmt.Sprintf(`<queue name="q%d"><weight>%d</weight></queue>`, i, 1+i%3)
	}
	for i := range l.parents {
		groups[i] = fmt.Sprintf(`<queue name="p%d">%s</queue>`, i, groups[i])
	}
	return fmt.Appendf(nil, "<allocations><defaultQueueSchedulingPolicy>%s</defaultQueueSchedulingPolicy>%s</allocations>",
		l.policy, strings.Join(groups, "\n"))
}

// scene grants about eleven containers a heartbeat, and asks for about twice as
// many as it grants, so that the order of service always matters.
func (l load) scene(warmUp, seconds float64) hadooppeer.Scene {
	scene := hadooppeer.Scene{
		File:     l.file(queues),
		Settings: map[string]string{"assignmultiple": "true"},
		Nodes:    slices.Repeat([]yarn.Resource{{MemoryMB: 32 << 10, VCores: 32}}, nodes),
		Placed:   true,
		Churn: &hadooppeer.Churn{
			Size: yarn.Resource{MemoryMB: 1024, VCores: 1}, Backlog: 20, Lifetime: 2, WarmUpSeconds: warmUp, Seconds: seconds,
		},
	}
	for i := range apps {
		scene.Apps = append(scene.Apps, hadooppeer.App{User: "bob", Queue: l.leaf(i % queues)})
	}
	return scene
}

// withIdle adds queues, and applications that never ask, in the new queues and
// in the busy ones.
func (l load) withIdle(scene hadooppeer.Scene) hadooppeer.Scene {
	const leaves = queues * (1 + idleFactor)
	scene.File = l.file(leaves)
	scene.Apps = slices.Clone(scene.Apps)
	for i := range apps * idleFactor {
		scene.Apps = append(scene.Apps, hadooppeer.App{User: "bob", Queue: l.leaf(i % leaves)})
	}
	return scene
}
