package fairscheduler

import (
	"fmt"
	"math"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// kind is a resource type.
type kind int

const (
	memory kind = iota
	vcores
	gpus
	kindCount
)

// amount is a yarn.Resource with arithmetic.
type amount yarn.Resource

var unlimited = amount{math.MaxInt64, math.MaxInt64, math.MaxInt64}

// maxQuantity bounds each type in a node or an ask, so that no sum overflows.
const maxQuantity = 1 << 40

func (a amount) resource() yarn.Resource { return yarn.Resource(a) }

func (a amount) of(k kind) int64 {
	switch k {
	case memory:
		return a.MemoryMB
	case vcores:
		return a.VCores
	default:
		return a.GPUs
	}
}

func (a *amount) set(k kind, value int64) {
	switch k {
	case memory:
		a.MemoryMB = value
	case vcores:
		a.VCores = value
	default:
		a.GPUs = value
	}
}

func (a amount) plus(b amount) amount {
	return amount{a.MemoryMB + b.MemoryMB, a.VCores + b.VCores, a.GPUs + b.GPUs}
}

func (a amount) minus(b amount) amount {
	return amount{a.MemoryMB - b.MemoryMB, a.VCores - b.VCores, a.GPUs - b.GPUs}
}

func (a amount) negated() amount { return amount{}.minus(a) }

// beyond is how far a exceeds b in each type, and 0 where it does not.
func (a amount) beyond(b amount) amount { return a.minus(b).atLeast(amount{}) }

func (a amount) atMost(b amount) amount {
	return amount{min(a.MemoryMB, b.MemoryMB), min(a.VCores, b.VCores), min(a.GPUs, b.GPUs)}
}

func (a amount) atLeast(b amount) amount {
	return amount{max(a.MemoryMB, b.MemoryMB), max(a.VCores, b.VCores), max(a.GPUs, b.GPUs)}
}

func (a amount) fitsIn(b amount) bool {
	return a.MemoryMB <= b.MemoryMB && a.VCores <= b.VCores && a.GPUs <= b.GPUs
}

func (a amount) isZero() bool { return a == amount{} }

func (a amount) isValid() bool {
	return amount{}.fitsIn(a) && a.fitsIn(amount{maxQuantity, maxQuantity, maxQuantity})
}

// scaled multiplies each type and rounds the product with round.
func (a amount) scaled(by float32, round func(float64) float64) amount {
	for k := range kindCount {
		a.set(k, saturate(round(float64(a.of(k))*float64(by))))
	}
	return a
}

// saturate converts as Java does; Go leaves an overflow undefined.
func saturate(value float64) int64 {
	switch {
	case value >= math.MaxInt64:
		return math.MaxInt64
	case value > math.MinInt64:
		return int64(value)
	default:
		return math.MinInt64
	}
}

// excess returns the first type in which a exceeds limit, GPUs first because
// they are what a job most often waits for.
func (a amount) excess(limit amount) (kind, bool) {
	for _, k := range []kind{gpus, memory, vcores} {
		if a.of(k) > limit.of(k) {
			return k, true
		}
	}
	return 0, false
}

// format writes one type of the amount, such as "2 GPUs".
func (a amount) format(k kind) string {
	text := fmt.Sprintf("%d %s", a.of(k), [kindCount]string{"MB", "vcores", "GPUs"}[k])
	if a.of(k) == 1 {
		return strings.TrimSuffix(text, "s")
	}
	return text
}

func (a amount) String() string {
	return a.format(memory) + ", " + a.format(vcores) + ", " + a.format(gpus)
}
