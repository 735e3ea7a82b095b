package admission_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// borrow adds a job whose one container is a loan, with the job's name.
func (c *cluster) borrow(name, host string, gpus int, loan ledger.Loan, edits ...edit) {
	c.run(name, host, gpus, edits...)
	node, _ := c.Snapshot.Node(host)
	node.Leases[len(node.Leases)-1].Container = name
	d := describe(1, gpus, edits...)
	loan.Container = name
	loan.Host = host
	loan.Amount = capacity.Amount(d.TaskRoles["worker"].TaskService.Resource, 1)
	c.Snapshot.Borrowers = append(c.Snapshot.Borrowers, ledger.Borrower{Application: name, Queue: "root." + d.Platform.Queue, User: d.User.Name, Loans: []ledger.Loan{loan}, Surplus: map[string]int{"": 1}})
}

func (c *cluster) recalls() (containers []string) {
	for _, recall := range admission.Decide(c.Input).Recalls {
		containers = append(containers, recall.Container)
	}
	slices.Sort(containers)
	return containers
}

func TestAnElasticGangIsAdmittedAtItsLeastSize(t *testing.T) {
	c := newCluster(t, 1)
	for name, least := range map[string]int{"fits": 4, "too-large": 5} {
		c.submit(name, 100, 1, gang, func(d *framework.Descriptor) { d.TaskRoles["worker"].MinTaskNumber = least })
	}
	c.admits("fits")
}

func TestWhichLoansAreRecalled(t *testing.T) {
	type job struct{ tasks, gpus int }
	for name, test := range map[string]struct {
		waiting []job
		want    []string
	}{
		"a spare before a rank":                     {[]job{{1, 2}}, []string{"spare"}},
		"those that free one whole node":            {[]job{{1, 4}}, []string{"rank-a", "rank-b"}},
		"enough for several jobs at once":           {[]job{{1, 2}, {1, 2}}, []string{"rank-a", "spare"}},
		"none, if all would not be enough":          {[]job{{2, 4}}, nil},
		"for a job behind one that none would help": {[]job{{2, 4}, {1, 1}}, []string{"spare"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2)
			c.borrow("rank-a", "n0", 2, ledger.Loan{})
			c.borrow("rank-b", "n0", 2, ledger.Loan{})
			c.run("fixed", "n1", 2)
			c.borrow("spare", "n1", 2, ledger.Loan{Spare: true})
			for i, job := range test.waiting {
				c.submit(fmt.Sprint("waiting", i), job.tasks, job.gpus, gang)
			}
			must.Equal(t, "the recalled", c.recalls(), test.want)
		})
	}
}

func TestALoanThatIsOnItsWayBackIsEnough(t *testing.T) {
	c := newCluster(t, 1)
	c.borrow("spare", "n0", 2, ledger.Loan{Spare: true})
	c.borrow("returning", "n0", 2, ledger.Loan{RecalledFor: "waiting"})
	c.submit("waiting", 1, 2)
	must.Equal(t, "the recalled", c.recalls(), nil)
}

func TestALoanIsRecalledFromAFullQueueAndNotFromAnother(t *testing.T) {
	c := newCluster(t, 2, yarn.Queue{Name: "root.capped", Max: cappedAt(2)})
	c.borrow("outside", "n0", 2, ledger.Loan{Spare: true})
	c.borrow("inside", "n1", 2, ledger.Loan{}, in("capped"))
	c.submit("waiting", 1, 2, in("capped"))
	must.Equal(t, "the recalled", c.recalls(), []string{"inside"})
}

func TestASpareThatItsUserAskedForGoesOnlyUnderPreemption(t *testing.T) {
	for preempts, want := range map[bool][]string{true: {"spare"}, false: nil} {
		c := newCluster(t, 2).withCapacityScheduler(preempts)
		c.run("rank-a", "n0", 4, in("other"))
		c.run("rank-b", "n1", 2, in("other"))
		c.borrow("spare", "n1", 2, ledger.Loan{Spare: true, Insures: true}, in("other"))
		c.submit("waiting", 1, 2)
		must.Equal(t, fmt.Sprint("the recalled, if YARN preempts is ", preempts), c.recalls(), want)
	}
}
