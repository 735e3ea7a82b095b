package erasure

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// rebuildBytes bounds what a rebuilt unit holds in memory.
const rebuildBytes = 64 << 10

// rebuiltUnit is a weighted sum of other units. It reads them by itself, at its own pace.
type rebuiltUnit struct {
	sources []*storedUnit
	weights []byte
	buffer  []byte
}

func (r *reader) rebuild(unit int, offset int64) (io.ReadCloser, error) {
	var others []int
	for other := range r.Policy.DataUnits + r.Policy.ParityUnits {
		if r.lost[other] == nil && len(others) < r.Policy.DataUnits {
			others = append(others, other)
		}
	}
	if len(others) < r.Policy.DataUnits {
		return nil, r.loss(fmt.Sprintf("and its parity makes up for only %d", r.Policy.ParityUnits))
	}
	weights, ok := r.Policy.weights(unit, others)
	if !ok {
		return nil, r.loss(fmt.Sprintf("and Heddle cannot compute them under the codec %q", r.Policy.Codec))
	}
	rebuilt := &rebuiltUnit{weights: weights, buffer: make([]byte, rebuildBytes)}
	for _, other := range others {
		rebuilt.sources = append(rebuilt.sources, r.stored(other, offset))
	}
	return rebuilt, nil
}

// loss keeps only the text of the causes, since a unit's early end is not the file's.
func (r *reader) loss(consequence string) error {
	text := fmt.Sprintf("%d blocks of an erasure-coded group cannot be read, %s", len(r.lost), consequence)
	for _, unit := range slices.Sorted(maps.Keys(r.lost)) {
		text += "; " + r.lost[unit].Error()
	}
	return errors.New(text)
}

func (u *rebuiltUnit) Read(into []byte) (int, error) {
	part := u.buffer[:min(len(into), len(u.buffer))]
	clear(into[:len(part)])
	for i, source := range u.sources {
		if _, err := source.Read(part); err != nil {
			return 0, err
		}
		addMultiple(into, part, u.weights[i])
	}
	return len(part), nil
}

func (u *rebuiltUnit) Close() error {
	for _, source := range u.sources {
		_ = source.Close() // What was read has been checked.
	}
	return nil
}
