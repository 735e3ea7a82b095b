package job

import (
	"iter"
	"slices"

	"github.com/heddle/heddle/internal/protocol"
)

// generation is one start of a gang: who takes part, and with which ranks. It is saved with the
// order to start, and what the members are told follows from it and not from the descriptor.
// So an edit, or a new AM, cannot tell a slow executor another world than the others were told.
type generation struct {
	// Number is the job's restart count when the generation began.
	Number int `json:"number"`
	// Members are in rank order. A role takes one span whatever its size, unless its tasks differ.
	Members []span `json:"members"`
}

// span is Count tasks of a role, from index First on, with so many Processes each.
type span struct {
	Role      string `json:"role"`
	First     int    `json:"first,omitempty"`
	Count     int    `json:"count"`
	Processes int    `json:"processes"`
}

// member is a task's part in a generation.
type member struct {
	role  string
	index int
	// place counts the members before it, and rank their processes.
	place, rank int
	processes   int
}

// add gives a task the next ranks.
func (g *generation) add(role string, index, processes int) {
	if last := len(g.Members) - 1; last >= 0 {
		if s := &g.Members[last]; s.Role == role && s.First+s.Count == index && s.Processes == processes {
			s.Count++
			return
		}
	}
	g.Members = append(g.Members, span{Role: role, First: index, Count: 1, Processes: processes})
}

func (g *generation) all() iter.Seq[member] {
	return func(yield func(member) bool) {
		place, rank := 0, 0
		for _, s := range g.Members {
			for index := s.First; index < s.First+s.Count; index++ {
				if !yield(member{s.Role, index, place, rank, s.Processes}) {
					return
				}
				place++
				rank += s.Processes
			}
		}
	}
}

func (g *generation) find(t *task) (m member, isMember bool) {
	place, rank := 0, 0
	for _, s := range g.Members {
		if offset := t.TaskIndex - s.First; s.Role == t.TaskRoleName && offset >= 0 && offset < s.Count {
			return member{s.Role, t.TaskIndex, place + offset, rank + offset*s.Processes, s.Processes}, true
		}
		place += s.Count
		rank += s.Count * s.Processes
	}
	return member{}, false
}

// processesOf counts a role's processes.
func (g *generation) processesOf(role string) (count int) {
	for _, s := range g.Members {
		if s.Role == role {
			count += s.Count * s.Processes
		}
	}
	return count
}

// nextGeneration is the one that would begin now, with all tasks of the members' roles.
func (j *Job) nextGeneration() generation {
	next := generation{Number: j.status.RestartCount}
	for _, role := range j.plan.Gang.Members {
		for _, t := range j.tasks.Tasks(role) {
			service := j.service(t)
			next.add(role, t.TaskIndex, service.ProcessCount())
		}
	}
	return next
}

// beginGeneration is called as a gang starts. Where members restart one by one, it is called
// for each, and the number stays the same.
func (j *Job) beginGeneration() {
	next, last := j.nextGeneration(), j.state.Generation
	j.changed = j.changed || next.Number != last.Number || !slices.Equal(next.Members, last.Members)
	j.state.Generation = next
	j.membership.table = nil
	j.loans.stale = true
	j.noteSize()
}

// asMember returns the part of a task that is to start, if it has one.
func (j *Job) asMember(t *task) (m member, isMember bool) {
	if t.Detail.Want != protocol.Start {
		return member{}, false
	}
	return j.state.Generation.find(t)
}
