package framework

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/base/ptr"
)

// MaxSpareTaskNumber bounds a role's spares, which are stored in one record.
const MaxSpareTaskNumber = 100

// Spare is a container that a job holds beyond its tasks'. It waits to take a lost task's
// place, or to join an elastic gang.
type Spare struct {
	TaskRoleName string `json:"taskRoleName"`
	ContainerID  string `json:"containerId"`
	Host         string `json:"containerHost"`
	GPUs         GPUSet `json:"containerGpus"`
	// Ready says that its sources are fetched.
	Ready  bool   `json:"ready"`
	Warmth Warmth `json:"containerWarmth,omitzero"`
}

const defaultGrowAfterSec = 60

// GrowAfter is how long an elastic role keeps a size before its gang may restart to grow.
func (r *TaskRole) GrowAfter() time.Duration {
	return time.Duration(ptr.Or(r.GrowAfterSec, defaultGrowAfterSec)) * time.Second
}

// Sizes are the numbers of tasks that a role may run with: the multiples of Unit from Least to Most.
type Sizes struct{ Least, Most, Unit int }

// FixedSize is the Sizes of a role that is not elastic.
func FixedSize(tasks int) Sizes { return Sizes{Least: tasks, Most: tasks, Unit: 1} }

// Sizes are those that the role's fields allow.
func (r *TaskRole) Sizes() Sizes {
	if r.MinTaskNumber == 0 {
		return FixedSize(r.TaskNumber)
	}
	unit := max(r.ScaleUnitNumber, 1)
	return Sizes{Least: (r.MinTaskNumber + unit - 1) / unit * unit, Most: r.TaskNumber / unit * unit, Unit: unit}
}

// Elastic reports whether there is more than one size.
func (s Sizes) Elastic() bool { return s.Least < s.Most }

// Fit is the largest size that needs no more than so many containers, or else the least.
func (s Sizes) Fit(containers int) int { return max(min(containers/s.Unit*s.Unit, s.Most), s.Least) }

// Scale sets the role's TaskNumber, unless that leaves an elastic role no size.
func (r *TaskRole) Scale(taskNumber int) error {
	if least := r.Sizes().Least; r.MinTaskNumber > 0 && taskNumber < least {
		return fmt.Errorf("taskNumber is %d, but must be at least %d, since the role is elastic; submit it with a lower minTaskNumber first", taskNumber, least)
	}
	r.TaskNumber = taskNumber
	return nil
}

func (d *Descriptor) hasElasticRole() bool {
	for _, role := range d.TaskRoles {
		if role != nil && role.MinTaskNumber > 0 {
			return true
		}
	}
	return false
}

func (r *TaskRole) check(rd *reader, at place) {
	const onlyElastic = "has no effect without minTaskNumber"
	switch sizes := r.Sizes(); {
	case r.MinTaskNumber == 0:
		if r.ScaleUnitNumber != 1 {
			rd.warn(at.key("scaleUnitNumber"), onlyElastic)
		}
		if r.GrowAfterSec != nil {
			rd.warn(at.key("growAfterSec"), onlyElastic)
		}
	case r.MinTaskNumber > r.TaskNumber:
		rd.fail(Invalid, at.key("minTaskNumber"), "is %d, but must be at most taskNumber, which is %d", r.MinTaskNumber, r.TaskNumber)
	case r.ScaleUnitNumber < 1:
		rd.fail(Invalid, at.key("scaleUnitNumber"), "is %d, but must be at least 1", r.ScaleUnitNumber)
	case sizes.Least > sizes.Most:
		rd.fail(Invalid, at.key("scaleUnitNumber"), "is %d, but must have a multiple from minTaskNumber %d to taskNumber %d", r.ScaleUnitNumber, r.MinTaskNumber, r.TaskNumber)
	}
}

// checkElastic refuses an elastic role that is outside a gang, since a change of size restarts all its tasks.
func (d *Descriptor) checkElastic(r *reader, at place) {
	if d.RestartScope == RestartTask && d.hasElasticRole() {
		r.fail(Invalid, at.key("restartScope"), "is %s, but must be %s, since a role has a minTaskNumber", RestartTask, RestartGang)
	}
}
