package admission_test

import (
	"testing"

	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// Such a gang was admitted while its queue was only a guess.
func TestAnAdmittedGangThatItsQueueHasNoRoomForKeepsNobodyOut(t *testing.T) {
	c := newCluster(t, 2, yarn.Queue{Name: "root.capped", Max: cappedAt(3)})
	c.run("holder", "n0", 2, in("capped"))
	c.Admitted = append(c.Admitted, c.job("gang", describe(2, 1, gang, in("capped")), yarn.Resource{}))
	c.submit("small", 1, 1, by("bob"), in("capped"))
	must.Equal(t, "the verdict", admission.Decide(c.Input).Verdicts["small"], admission.Verdict{Admit: true})
}
