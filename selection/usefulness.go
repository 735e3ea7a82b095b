package selection

// ratedSize is a size of task, with its scarcity in one pool.
type ratedSize struct {
	per      reciprocals
	scarcity float64
}

// reciprocals are those of a size, in fixed point, because counting copies is
// the inner loop and a division takes many times as long as a multiplication.
type reciprocals struct{ gpus, milliCPU, memoryMB uint64 }

const (
	fixedPointBits = 36
	// maxAmount (134,000 CPUs, 128 TB) keeps a product within 64 bits.
	maxAmount = 1<<(63-fixedPointBits) - 1
)

func reciprocalsOf(s size) reciprocals {
	// Rounding up makes an exact fit count.
	of := func(amount float64) uint64 { return uint64((1<<fixedPointBits)/max(amount, 1)) + 1 }
	return reciprocals{of(float64(s.GPUs)), of(s.MilliCPU), of(s.MemoryMB)}
}

// copiesIn takes a room that has been through clamp.
func (p *reciprocals) copiesIn(r room) float64 {
	copies := min(uint64(r.gpus)*p.gpus, uint64(r.milliCPU)*p.milliCPU, uint64(r.memoryMB)*p.memoryMB)
	return float64(int64(copies >> fixedPointBits))
}

// clamp also raises zero to one unit, as reciprocalsOf does, so that a shape
// that needs no memory fits where there is none.
func (r room) clamp() room {
	return room{r.gpus, min(max(r.milliCPU, 1), maxAmount), min(max(r.memoryMB, 1), maxAmount)}
}

type ratedSizes []ratedSize

// usefulness adds up the tasks that fit in the room, each counted by its scarcity.
func (l ratedSizes) usefulness(r room) float64 {
	if r.gpus == 0 {
		return 0
	}
	r = r.clamp()
	total := 0.0
	for i := range l {
		total += l[i].scarcity * l[i].per.copiesIn(r)
	}
	return total
}
