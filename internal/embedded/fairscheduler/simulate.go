package fairscheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/yarn"
)

// Simulate answers "what would each queue get?" for a cluster of the given size
// with one application in each active leaf queue.
//
// An active queue need not be declared if it is root.default or lies in a
// parent that exists for such queues. Any other unknown name is taken for a slip.
func Simulate(file *allocfile.File, cluster yarn.Resource, active []string) (Report, error) {
	if !amount(cluster).isValid() {
		return Report{}, fmt.Errorf("a cluster cannot have %v: each amount must be from 0 to %d", amount(cluster), int64(maxQuantity))
	}
	var now time.Time
	s := New(DefaultConfig(), file, now)
	s.SetNode(Node{Name: "cluster", Capacity: cluster})
	for _, name := range active {
		name = allocfile.FullName(strings.TrimSpace(name))
		if s.apps[name] != nil {
			continue
		}
		if !s.expects(name) {
			return Report{}, fmt.Errorf("there is no queue %s; the leaf queues are %s", name, s.leafNames())
		}
		// Each application has a user of its own, so that no user's limit holds it.
		if _, err := s.AddApp(App{ID: name, User: User{Name: name}, Queue: name, Placed: true}, now); err != nil {
			return Report{}, err
		}
	}
	return s.Report(), nil
}

func (s *Scheduler) expects(name string) bool {
	if s.queues[name] != nil || name == allocfile.DefaultQueue {
		return true
	}
	parent := s.queues[parentName(name)]
	if parent == nil || parent.declared == nil {
		return false
	}
	createsInParent := func(rule allocfile.Rule) bool {
		return rule.Create && rule.Parent != nil && rule.Parent.Queue == parent.name
	}
	return len(parent.declared.Children) == 0 || parent.declared.MaxChild != nil || parent.declaredChild(name) != nil ||
		slices.ContainsFunc(s.rules, createsInParent)
}

func (s *Scheduler) leafNames() string {
	const most = 30
	var names []string
	s.root.walk(func(q *queue) {
		if q.isLeaf {
			names = append(names, q.name)
		}
	})
	switch {
	case len(names) == 0:
		return "all created on demand"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
