package service

import (
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
)

// States are the states of a framework, in the order in which it passes them.
var States = []framework.State{
	framework.FrameworkWaiting, framework.ApplicationCreated, framework.ApplicationLaunched,
	framework.ApplicationWaiting, framework.ApplicationRunning, framework.ApplicationRetrievingDiagnostics,
	framework.ApplicationCompleted, framework.FrameworkCompleted,
}

// Query selects frameworks. Fields that are not set select all.
type Query struct {
	User       string
	ClientType string
	Queue      string
	States     []framework.State
	// Search is a part of the name, in any letter case.
	Search string
	// EarlierRuns adds the runs that are not their name's latest.
	EarlierRuns bool
	// Deleting adds those that have been deleted, and are still ending.
	Deleting bool
	// After is the name after which to start, and Limit the size of the page.
	After string
	Limit int
}

// matches requires that q.Search is already in lower case.
func (q *Query) matches(e *entry) bool {
	return (q.Deleting || e.listed) &&
		(q.User == "" || q.User == e.summary.UserName) &&
		(q.ClientType == "" || q.ClientType == e.clientType) &&
		(q.Queue == "" || framework.SameQueue(q.Queue, e.summary.Queue)) &&
		(len(q.States) == 0 || slices.Contains(q.States, e.summary.FrameworkState)) &&
		(q.Search == "" || strings.Contains(strings.ToLower(e.name), q.Search))
}

// sortedEntries holds entries in order of name.
type sortedEntries []*entry

func (s sortedEntries) search(name string) (at int, found bool) {
	return slices.BinarySearchFunc(s, name, func(e *entry, name string) int { return strings.Compare(e.name, name) })
}

// with returns the list with the entry of that name replaced by next, or removed if next
// is nil.
func (s sortedEntries) with(name string, next *entry) sortedEntries {
	at, found := s.search(name)
	switch {
	case found && next == nil:
		return slices.Delete(s, at, at+1)
	case found:
		s[at] = next
	case next != nil:
		return slices.Insert(s, at, next)
	}
	return s
}

// catalogKey names one list of the catalog. Earlier runs have lists of their own. Besides
// that at most one field is set, and the zero key lists all.
type catalogKey struct {
	user, clientType, queue, parent string
	state                           framework.State
	earlier                         bool
}

func keysOf(e *entry) []catalogKey {
	if e == nil || !e.listed && !e.summary.Deleting {
		return nil
	}
	keys := []catalogKey{{}, {user: e.summary.UserName}, {clientType: e.clientType}, {queue: lastPart(e.summary.Queue)}, {state: e.summary.FrameworkState}}
	if e.parent != nil {
		keys = append(keys, catalogKey{parent: e.parent.ParentFrameworkName})
	}
	for i := range keys {
		keys[i].earlier = e.earlier
	}
	return keys
}

// lastPart is what all the names of a queue have in common.
func lastPart(queue string) string { return queue[strings.LastIndexByte(queue, '.')+1:] }

// catalog lists the frameworks under each value that a Query can ask for, and under their
// parents. A page of running frameworks then takes no search through the finished ones.
type catalog map[catalogKey]sortedEntries

func (c catalog) replace(old, next *entry) {
	keys := keysOf(next)
	for _, key := range keysOf(old) {
		if slices.Contains(keys, key) {
			continue
		}
		c[key] = c[key].with(old.name, nil)
		if len(c[key]) == 0 {
			delete(c, key)
		}
	}
	for _, key := range keys {
		c[key] = c[key].with(next.name, next)
	}
}

// find returns the matches after query.After, in order of name. With a Limit it may stop
// early, but only once it has one more than that, which shows that there is a next page.
func (c catalog) find(query *Query) []*entry {
	var found []*entry
	lists := c.shortest(query, false)
	if query.EarlierRuns {
		lists = append(lists, c.shortest(query, true)...)
	}
	for _, s := range lists {
		start, isThere := s.search(query.After)
		if isThere {
			start++
		}
		enough := len(found) + query.Limit + 1
		for i := start; i < len(s) && (query.Limit <= 0 || len(found) != enough); i++ {
			if query.matches(s[i]) {
				found = append(found, s[i])
			}
		}
	}
	if len(lists) > 1 {
		slices.SortFunc(found, func(a, b *entry) int { return strings.Compare(a.name, b.name) })
	}
	return found
}

// shortest returns the shortest lists that together hold every match, each once, among the
// latest runs or the earlier ones.
func (c catalog) shortest(query *Query, earlier bool) []sortedEntries {
	best := c[catalogKey{earlier: earlier}]
	for _, key := range []catalogKey{{user: query.User}, {clientType: query.ClientType}, {queue: lastPart(query.Queue)}} {
		key.earlier = earlier
		if len(c[key]) < len(best) {
			best = c[key]
		}
	}
	var byState []sortedEntries
	total := 0
	for _, state := range States {
		if s := c[catalogKey{state: state, earlier: earlier}]; slices.Contains(query.States, state) {
			byState = append(byState, s)
			total += len(s)
		}
	}
	if len(query.States) > 0 && total < len(best) {
		return byState
	}
	return []sortedEntries{best}
}
