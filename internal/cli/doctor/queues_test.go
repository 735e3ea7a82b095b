package doctor

import (
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/yarn"
)

func TestQueueLimitsThatBoundAJob(t *testing.T) {
	whole, step := yarn.Resource{MemoryMB: 65536, VCores: 32}, yarn.Resource{MemoryMB: 1024, VCores: 1}
	check := func(factor float64, memoryOnly bool, rounding yarn.Rounding) findings {
		found := findings{}
		quarter := yarn.Queue{
			Name: "root.a", UserLimits: &yarn.UserLimits{Factor: factor, MinPercent: 100},
			Partitions: []yarn.Partition{{Min: yarn.Resource{MemoryMB: 16384, VCores: 8}, Max: whole}},
		}
		root := yarn.Queue{Name: "root", Partitions: []yarn.Partition{{Max: whole}}, Children: []yarn.Queue{quarter}}
		c := &checker{Options{Config: configs.Default()}, found.add}
		c.checkQueueLimits(yarn.Scheduler{Type: yarn.CapacityScheduler, Root: root, MemoryOnly: memoryOnly, Rounding: rounding})
		return found
	}
	check(1, true, yarn.Rounding{}).expect(t, map[string]string{
		"user-limit": "note root.a (25%)", "calculator": "note DominantResourceCalculator", "rounding": "warning /conf",
	})
	check(4, false, yarn.Rounding{Minimum: step, Step: step}).expect(t, map[string]string{"user-limit": "ok", "calculator": "ok", "rounding": "ok 1024 MB"})
}
