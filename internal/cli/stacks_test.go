package cli

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/stacks"
	"github.com/heddle/heddle/test/support/must"
)

func TestStacksSuggestAFaultOnlyWhereOneShows(t *testing.T) {
	const elsewhere = "not where the other 3 ranks are"
	for _, test := range []struct {
		evidence    string
		seemsToHang bool
		want        string
	}{
		{elsewhere, false, "At this moment, task worker/2 is " + elsewhere + ". That is normal while a job makes progress."},
		{elsewhere, true, "Task worker/2 stands out: " + elsewhere + "."},
		{stacks.SuspendedEvidence, false, "Task worker/2 stands out: " + stacks.SuspendedEvidence + "."},
	} {
		found := framework.Stacks{Suspects: []framework.Process{{TaskRoleName: "worker", TaskIndex: 2}}, Evidence: test.evidence}
		must.Equal(t, "the headline", strings.TrimSpace(describeStacks(found, test.seemsToHang, false)), test.want)
	}
}
