package job

import (
	"hash/crc32"
	"strconv"

	"github.com/heddle/heddle/internal/protocol"
)

// recipes has, for each role, what its standbys import. It is not stored: the executor that
// sends it does so to each AM.
type recipes map[string]recipe

type recipe struct {
	text    protocol.Recipe
	version string
}

// standbySpec is what the executor of a task, or of a spare, needs for warm restarts.
func (j *Job) standbySpec(t *task) protocol.StandbySpec {
	if !j.descriptor.RestartsWarm() {
		return protocol.StandbySpec{}
	}
	spec := protocol.StandbySpec{
		Enabled:  true,
		Share:    t.TaskIndex == 0,
		Roving:   j.descriptor.TaskRoles[t.TaskRoleName].MinTaskNumber > 0,
		MemoryMB: t.Detail.Allocation.Container.Resource.MemoryMB,
		NodeWeb:  j.NodeWeb(),
	}
	if t.Run == 0 || isSpare(t) { // A container that has run the command knows best.
		spec.Recipe = j.recipes[t.TaskRoleName].text
		spec.Version = j.recipes[t.TaskRoleName].version
	}
	return spec
}

// noteStandby takes an executor's word of its standbys, for the present run of a task or a spare.
func (j *Job) noteStandby(t *task, report protocol.StandbyReport) {
	if text := report.Recipe; text != "" && text != j.recipes[t.TaskRoleName].text && len(text) <= protocol.MaxRecipeBytes {
		if j.recipes == nil {
			j.recipes = recipes{}
		}
		j.recipes[t.TaskRoleName] = recipe{text, strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(text))), 36)}
	}
	if report.PID != 0 && report.PID != t.PID {
		t.PID = report.PID
		j.tasks.Update(t)
	}
	if report.Warmth != t.Warmth {
		t.Warmth = report.Warmth
		j.tasks.Update(t)
	}
}
