package ledger

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

// Borrower is a job that has more containers than it needs: spares, or an elastic gang's
// beyond its least size. Its AM writes the list, and those who wait mark what they need.
type Borrower struct {
	Application string `json:"application"`
	Queue       string `json:"queue"`
	User        string `json:"user,omitempty"`
	// Loans are in the order in which the job would rather give them up.
	Loans []Loan `json:"loans"`
	// Surplus is how many of each role's loans may be recalled, apart from spares.
	Surplus map[string]int `json:"surplus,omitempty"`
}

// Loan is a container that its job could give up.
type Loan struct {
	Container string           `json:"container"`
	Role      string           `json:"role"`
	Host      string           `json:"host"`
	GPUs      framework.GPUSet `json:"gpus,omitempty"`
	Amount    yarn.Resource    `json:"amount"`
	// Spare says that giving it up restarts nothing.
	Spare bool `json:"spare,omitempty"`
	// Insures marks a spare that its user has asked for. It goes only to a job that YARN would preempt for.
	Insures bool `json:"insures,omitempty"`
	// RecalledFor names the job that needs it, once one does.
	RecalledFor string `json:"recalledFor,omitempty"`
}

// Recall asks an application for one of its loans.
type Recall struct {
	Application, Container string
	// For names the job that waits.
	For string
}

// PutBorrower replaces an application's list, and returns the loans in it that have been recalled.
func (l Ledger) PutBorrower(ctx context.Context, borrower Borrower) (recalled []Loan, err error) {
	err = update(ctx, l, borrowersFolder, borrower.Application, func(stored *Borrower) bool {
		marks := map[string]string{}
		for _, loan := range stored.Loans {
			marks[loan.Container] = loan.RecalledFor
		}
		*stored = borrower
		stored.Loans = slices.Clone(borrower.Loans)
		recalled = nil
		for i := range stored.Loans {
			if loan := &stored.Loans[i]; loan.RecalledFor == "" && marks[loan.Container] != "" {
				loan.RecalledFor = marks[loan.Container]
				recalled = append(recalled, *loan)
			}
		}
		return len(stored.Loans) == 0
	})
	return recalled, err
}

// Recall marks loans, and wakes their AMs. One that is no longer listed is passed over.
func (l Ledger) Recall(ctx context.Context, recalls []Recall) error {
	wanted := map[string]map[string]string{}
	for _, r := range recalls {
		if wanted[r.Application] == nil {
			wanted[r.Application] = map[string]string{}
		}
		wanted[r.Application][r.Container] = r.For
	}
	for _, application := range slices.Sorted(maps.Keys(wanted)) {
		err := update(ctx, l, borrowersFolder, application, func(stored *Borrower) bool {
			for i := range stored.Loans {
				if loan := &stored.Loans[i]; loan.RecalledFor == "" {
					loan.RecalledFor = wanted[application][loan.Container]
				}
			}
			return len(stored.Loans) == 0
		})
		if err != nil {
			return err
		}
	}
	if len(recalls) == 0 {
		return nil
	}
	return l.SignalFreed(ctx)
}

// Borrowers lists them by application.
func (l Ledger) Borrowers(ctx context.Context) ([]Borrower, error) {
	all, err := readAll[Borrower](ctx, l, borrowersFolder)
	return slices.SortedFunc(maps.Values(all), func(a, b Borrower) int { return strings.Compare(a.Application, b.Application) }), err
}

func (l Ledger) sweepBorrowers(ctx context.Context, ended func(applicationID string) bool) error {
	all, err := l.Borrowers(ctx)
	for _, borrower := range all {
		if err == nil && ended(borrower.Application) {
			_, err = l.PutBorrower(ctx, Borrower{Application: borrower.Application})
		}
	}
	return err
}
