package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
)

// What a job holds beyond its least size is only borrowed. It lists those containers in the ledger,
// a job that waits marks the ones that it needs, and this job gives them up.

const (
	maxLoans = 512
	// loansPoll is how often the list is read without a signal, in case one was lost.
	loansPoll = 15 * time.Second
	// returnTime is how long a container stays listed once it is given up. YARN takes a moment to show
	// its room as free, and the job that waits would recall another meanwhile.
	returnTime = 5 * time.Second
)

// Borrowing lists the job's loans, in the order in which it would rather give them up.
type Borrowing struct {
	Constraints
	Loans []ledger.Loan
	// Surplus is how many of each role's tasks may be recalled.
	Surplus map[string]int
}

// LoansReviewed answers a Borrowing.
type LoansReviewed struct {
	Recalled []ledger.Loan
	// Quarantined are the containers whose hardware has been set aside.
	Quarantined []string
}

type loans struct {
	// listed says that the ledger may have a list, and stale that it is due to be written or read.
	listed, stale bool
	reviewedAt    time.Time
	returns       []loanReturn
}

// loanReturn is a container that has been recalled. until is zero while the job still has it.
type loanReturn struct {
	ledger.Loan
	until time.Time
}

func (j *Job) listLoans() {
	l := &j.loans
	if !l.listed && len(j.elasticRoles) == 0 && len(j.spares.pools) == 0 {
		return
	}
	j.ageReturns()
	if j.isGathering() || !l.stale && (!l.listed || !j.due(l.reviewedAt.Add(loansPoll))) {
		return
	}
	surplus := j.surplus()
	list := j.borrowed(surplus)
	for _, r := range l.returns {
		list = append(list, r.Loan)
	}
	if l.listed || len(list) > 0 {
		j.ready.Allocator.Borrowing = &Borrowing{j.constraints(), list, surplus}
	}
	l.listed = len(list) > 0
	l.stale = false
	l.reviewedAt = j.now
	if l.listed {
		j.wakeBy(j.now.Add(loansPoll))
	}
}

func (j *Job) ageReturns() {
	l := &j.loans
	for i := range l.returns {
		if r := &l.returns[i]; r.until.IsZero() && j.containers.owners[r.Container] == nil {
			r.until = j.now.Add(returnTime)
		}
	}
	before := len(l.returns)
	l.returns = slices.DeleteFunc(l.returns, func(r loanReturn) bool { return !r.until.IsZero() && j.due(r.until) })
	l.stale = l.stale || len(l.returns) < before
}

func (j *Job) borrowed(surplus map[string]int) (list []ledger.Loan) {
	lend := func(t *task) {
		alloc := t.Detail.Allocation
		list = append(list, ledger.Loan{
			Container: alloc.Container.ID, Role: t.TaskRoleName, Host: alloc.Host, GPUs: alloc.GPUs, Amount: j.taskRequest(t, 0).Amount(),
			Spare: isSpare(t), Insures: isSpare(t) && !j.sizes(t.TaskRoleName).Elastic() && j.descriptor.TaskRoles[t.TaskRoleName].SpareTaskNumber > 0,
		})
	}
	for _, spare := range slices.Backward(j.heldSpares()) {
		lend(spare)
	}
	for _, role := range j.elasticRoles {
		if surplus[role] > 0 {
			for _, t := range j.staying(role) {
				lend(t)
			}
		}
	}
	return list[:min(len(list), maxLoans)]
}

// surplus is how many tasks each elastic role could do without. A gang whose ranks have begun to
// finish has none, since it would have to run them again.
func (j *Job) surplus() map[string]int {
	surplus := map[string]int{}
	if j.tasks.Count(succeeded|failed, j.plan.Gang.Restart...) > 0 {
		return surplus
	}
	for _, role := range j.elasticRoles {
		surplus[role] = max(len(j.staying(role))-j.sizes(role).Least, 0)
	}
	return surplus
}

// staying are a role's tasks that keep their containers. Those on the hosts that have the fewest
// come first, since a job that waits may need whole nodes.
func (j *Job) staying(role string) []*task {
	var staying []*task
	onHost := map[string]int{}
	for t := range j.tasks.In(allocated, role) {
		if alloc := t.Detail.Allocation; !alloc.Leaving {
			staying = append(staying, t)
			onHost[alloc.Host]++
		}
	}
	slices.SortFunc(staying, func(a, b *task) int {
		x, y := a.Detail.Allocation.Host, b.Detail.Allocation.Host
		return cmp.Or(cmp.Compare(onHost[x], onHost[y]), cmp.Compare(y, x), cmp.Compare(b.TaskIndex, a.TaskIndex))
	})
	return staying
}

func (e LoansReviewed) applyTo(j *Job) {
	for _, container := range e.Quarantined {
		if t := j.containers.owners[container]; t != nil && isSpare(t) {
			j.spareFailed(t, "its hardware is quarantined")
		}
	}
	if len(e.Recalled) == 0 || j.status.Outcome != nil {
		return
	}
	left := j.surplus()
	for _, loan := range e.Recalled {
		t := j.containers.owners[loan.Container]
		switch {
		case t == nil || t.Detail.Allocation.Leaving:
		case isSpare(t):
			j.giveBack(t, loan)
		case j.tasks.Holds(t) && left[t.TaskRoleName] > 0:
			left[t.TaskRoleName]--
			j.giveBack(t, loan)
		}
	}
}

// giveBack stops the gang with its full grace, if it runs in the container.
func (j *Job) giveBack(t *task, loan ledger.Loan) {
	j.logFor(t).Infof("Giving the container to the job %s", loan.RecalledFor)
	j.loans.returns = append(j.loans.returns, loanReturn{Loan: loan})
	j.loans.stale = true
	j.holdOff(t.TaskRoleName)
	if !hasStarted(t) {
		j.evict(t, framework.ExitGangRestarted, "")
		return
	}
	t.Detail.Allocation.Leaving = true
	j.tasks.Update(t)
	j.restartGang(fmt.Sprintf("the gang shrank to make room for the job %s", loan.RecalledFor))
}
