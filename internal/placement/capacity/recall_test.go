package capacity

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheFewestAreEnoughAndNoneOfThemCanBeLeftOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		sizes, total := make([]int, 1+random.IntN(20)), 0
		for i := range sizes {
			sizes[i] = 1 + random.IntN(8)
			total += sizes[i]
		}
		needed := random.IntN(total + 1)
		enough := func(some []int) bool {
			sum := 0
			for _, size := range some {
				sum += size
			}
			return sum >= needed
		}
		chosen := fewest(nil, sizes, enough)
		if !enough(chosen) {
			t.Fatalf("of %v, %v do not make %d", sizes, chosen, needed)
		}
		for i := range chosen {
			if enough(slices.Delete(slices.Clone(chosen), i, i+1)) {
				t.Fatalf("of %v, %v make %d without %d", sizes, chosen, needed, chosen[i])
			}
		}
	}
}
