package job

import "github.com/heddle/heddle/internal/protocol"

// recipes has, for each role, what its standbys import. It is not stored: the executor that
// sends it does so in every report, and so to the next AM too.
type recipes map[string]recipe

type recipe struct{}

// standbySpec is what the executor of a task, or of a spare, needs for warm restarts.
func (j *Job) standbySpec(*task) protocol.StandbySpec {
	return protocol.StandbySpec{Enabled: j.descriptor.RestartsWarm()}
}

// noteStandby takes an executor's word of its standbys, for the present run of a task or a spare.
func (j *Job) noteStandby(t *task, report protocol.StandbyReport) {
	if report.Warmth != t.Warmth {
		t.Warmth = report.Warmth
		j.tasks.Update(t)
	}
}
