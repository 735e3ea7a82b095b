package fairscheduler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// unspecified is the queue name that leaves the choice to later rules.
const unspecified = "default"

func (c Config) defaultRules() []allocfile.Rule {
	rules := []allocfile.Rule{{Kind: allocfile.Specified, Create: c.AllowUndeclaredPools}}
	if c.UserAsDefaultQueue {
		rules = append(rules, allocfile.Rule{Kind: allocfile.ByUser, Create: c.AllowUndeclaredPools})
	}
	return append(rules, allocfile.Rule{Kind: allocfile.ToDefault, Create: true, Queue: allocfile.DefaultQueue})
}

// place returns the full name of the queue that the first rule to decide gives.
func (s *Scheduler) place(user User, requested string) (string, error) {
	requested = cmp.Or(requested, unspecified)
	for _, rule := range s.rules {
		name, err := s.applyRule(rule, user, requested)
		if errors.Is(err, errRejected) {
			break
		}
		if name != "" || err != nil {
			return name, err
		}
	}
	return "", fmt.Errorf("the placement rules reject an application of user %q for queue %.100q", user.Name, requested)
}

var errRejected = errors.New("rejected")

// applyRule returns "" if the rule passes.
func (s *Scheduler) applyRule(rule allocfile.Rule, user User, requested string) (string, error) {
	parent := allocfile.RootName
	if rule.Parent != nil {
		var err error
		parent, err = s.applyRule(*rule.Parent, user, requested)
		if parent == "" {
			return "", err
		}
		if q := s.queues[parent]; q != nil && q.isLeaf {
			return "", nil
		}
	}
	var candidates []string
	switch rule.Kind {
	case allocfile.Reject:
		return "", errRejected
	case allocfile.Specified:
		if err := checkQueueName(requested); err != nil || requested == unspecified {
			return "", err
		}
		candidates = []string{allocfile.FullName(requested)}
	case allocfile.ToDefault:
		candidates = []string{rule.Queue}
	case allocfile.ByUser:
		candidates = namedAfter(parent, []string{user.Name})
	case allocfile.ByPrimaryGroup:
		candidates = namedAfter(parent, user.Groups[:min(1, len(user.Groups))])
	case allocfile.BySecondaryGroup:
		// Despite the rule's name, Hadoop 3.4 tries the primary group too.
		candidates = namedAfter(parent, user.Groups)
		rule.Create = false
	}
	for _, name := range candidates {
		if q := s.queues[name]; rule.Create || q != nil && q.declared != nil {
			return name, nil
		}
	}
	return "", nil
}

func namedAfter(parent string, owners []string) []string {
	names := make([]string, len(owners))
	for i, owner := range owners {
		names[i] = parent + "." + strings.ReplaceAll(strings.TrimSpace(owner), ".", "_dot_")
	}
	return names
}
