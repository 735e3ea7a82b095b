package selection

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
)

const (
	// maxShapes and maxShapeNameBytes bound a Demand's size.
	maxShapes         = 192
	maxShapeNameBytes = 512
	// demandHalfLife is the number of later GPU tasks that halves a task's
	// weight. Counting tasks, not seconds, needs no clock, and lets a quiet
	// cluster keep what it has learnt.
	demandHalfLife = 4096
	// maxTasksPerObservation keeps one huge job from erasing all other demand.
	maxTasksPerObservation = 256
)

// Demand summarises which GPU tasks a cluster is asked for. Similar requests
// share an entry, old ones fade, and only the 192 heaviest entries are kept.
// The zero value is empty and ready to use. It is not safe for concurrent use.
//
// To share it, an AM collects its own requests in one Demand, merges that into
// the stored one, and starts a fresh one, so that nothing is merged twice.
type Demand struct {
	shapes []shape
}

// shape is a class of requests, with their mean CPU and memory.
type shape struct {
	size
	// Types are the acceptable GPU types, folded, sorted and joined by commas.
	Types  string  `json:"types,omitempty"`
	Label  string  `json:"label,omitempty"`
	Weight float64 `json:"weight"`

	class sizeClass
}

// size is what a task takes of a node. CPU and memory are means, hence floats.
type size struct {
	GPUs     int     `json:"gpus"`
	MilliCPU float64 `json:"milliCpu"`
	MemoryMB float64 `json:"memoryMB"`
}

// sizeClass is equal for sizes within about a fifth in CPU and two fifths in memory.
type sizeClass struct{ gpus, cpu, memory int16 }

func (s size) classify() sizeClass {
	return sizeClass{int16(s.GPUs), int16(4 * math.Log2(1+s.MilliCPU)), int16(2 * math.Log2(1+s.MemoryMB))}
}

// blend moves s toward other by the given fraction.
func (s *size) blend(other size, fraction float64) {
	s.MilliCPU += (other.MilliCPU - s.MilliCPU) * fraction
	s.MemoryMB += (other.MemoryMB - s.MemoryMB) * fraction
}

// Observe records that tasks copies of the request were asked for. Call it
// when they start to wait, not at every try. Requests for no GPU are ignored.
func (d *Demand) Observe(request Request, tasks int) {
	s := shape{
		size:   size{request.gpuCount(), float64(request.MilliCPU), float64(request.MemoryMB)},
		Types:  strings.Join(foldTypes(request.GPUTypes), ","),
		Label:  request.Label,
		Weight: float64(min(tasks, maxTasksPerObservation)),
	}
	if s.valid() {
		d.fade(s.Weight)
		d.add(s)
	}
}

// Merge adds what newer has observed, as if it came after all that d has.
func (d *Demand) Merge(newer Demand) {
	shapes := slices.Clone(newer.shapes) // newer may be a copy of d
	d.fade(newer.Tasks())
	for _, s := range shapes {
		d.add(s)
	}
}

// Tasks is the number of tasks observed, each counted by its faded weight.
func (d Demand) Tasks() float64 {
	total := 0.0
	for i := range d.shapes {
		total += d.shapes[i].Weight
	}
	return total
}

// gpus is Tasks with each task counted by its GPUs.
func (d *Demand) gpus() float64 {
	total := 0.0
	for i := range d.shapes {
		total += d.shapes[i].gpuWeight()
	}
	return total
}

// Clone returns a Demand that shares nothing with d.
func (d Demand) Clone() Demand {
	return Demand{shapes: slices.Clone(d.shapes)}
}

// MarshalJSON writes a list of shapes.
func (d Demand) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]shape{}, d.shapes...))
}

// UnmarshalJSON reads what MarshalJSON wrote. Demand only steers placement, so
// an entry that makes no sense is dropped, not reported.
func (d *Demand) UnmarshalJSON(data []byte) error {
	var shapes []shape
	if err := json.Unmarshal(data, &shapes); err != nil {
		return fmt.Errorf("reading GPU demand: %w", err)
	}
	d.shapes = nil
	for _, s := range shapes {
		if s.valid() {
			d.add(s)
		}
	}
	return nil
}

func (d *Demand) fade(laterTasks float64) {
	factor := math.Exp2(-laterTasks / demandHalfLife)
	for i := range d.shapes {
		d.shapes[i].Weight *= factor
	}
}

func (d *Demand) add(s shape) {
	s.class = s.classify()
	for i := range d.shapes {
		if old := &d.shapes[i]; old.class == s.class && old.Types == s.Types && old.Label == s.Label {
			old.Weight += s.Weight
			if old.Weight > 0 {
				old.blend(s.size, s.Weight/old.Weight)
			}
			return
		}
	}
	if len(d.shapes) < maxShapes {
		d.shapes = append(d.shapes, s)
		return
	}
	// The newcomer always gets in, or a full table could never learn a new shape.
	lightest := slices.MinFunc(d.shapes, func(a, b shape) int { return cmp.Compare(a.gpuWeight(), b.gpuWeight()) })
	d.shapes[slices.Index(d.shapes, lightest)] = s
}

func (s *shape) gpuWeight() float64 { return s.Weight * float64(s.GPUs) }

func (s shape) valid() bool {
	const huge = 1 << 40
	return s.GPUs >= 1 && s.GPUs <= framework.MaxGPUs && s.Weight > 0 && s.Weight < huge &&
		s.MilliCPU >= 0 && s.MilliCPU < huge && s.MemoryMB >= 0 && s.MemoryMB < huge &&
		len(s.Types)+len(s.Label) <= maxShapeNameBytes
}

// accepts reports whether tasks of this shape may run in the pool.
func (s *shape) accepts(key poolKey) bool {
	if s.Label != key.label {
		return false
	}
	if s.Types == "" {
		return true
	}
	for gpuType := range strings.SplitSeq(s.Types, ",") {
		if gpuType == key.gpuType {
			return true
		}
	}
	return false
}
