package erasure

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
)

// deal returns the data units of a group.
func deal(p Policy, content []byte) [][]byte {
	units := make([][]byte, p.DataUnits)
	for i, b := range content {
		unit := i / int(p.CellBytes) % p.DataUnits
		units[unit] = append(units[unit], b)
	}
	return units
}

// groupOf serves units, of which each in failAt breaks at that offset.
func groupOf(size int, units [][]byte, failAt map[int]int64) Group {
	return Group{Bytes: int64(size), OpenUnit: func(unit int, size, offset int64) (io.ReadCloser, error) {
		if size != int64(len(units[unit])) || offset >= size {
			panic(fmt.Sprintf("unit %d has %d bytes, and was opened at %d of %d", unit, len(units[unit]), offset, size))
		}
		end, fails := failAt[unit]
		if !fails {
			end = size
		}
		if end <= offset {
			return nil, errors.New("the DataNode is dead")
		}
		return io.NopCloser(iotest.HalfReader(bytes.NewReader(units[unit][offset:min(end, size)]))), nil
	}}
}

// The parity is what Hadoop 3.4.1's own encoders make of one stripe, for each of its built-in policies.
func TestEveryLossThatHadoopsParityCoversIsRebuilt(t *testing.T) {
	for p, parity := range map[Policy]string{
		{Codec: "xor", DataUnits: 2, ParityUnits: 1, CellBytes: 4}:       "5098a078",
		{Codec: "rs", DataUnits: 3, ParityUnits: 2, CellBytes: 4}:        "1a849b5bec5d7973",
		{Codec: "rs", DataUnits: 6, ParityUnits: 3, CellBytes: 4}:        "08c3cc5ff27cd723b350afe9",
		{Codec: "rs", DataUnits: 10, ParityUnits: 4, CellBytes: 4}:       "2c791d33e67a05b26f545c052b9b7cca",
		{Codec: "rs-legacy", DataUnits: 6, ParityUnits: 3, CellBytes: 4}: "73a8b3e5d9dc2344ba4c3079",
	} {
		content := make([]byte, p.stripeBytes())
		for i := range content {
			content[i] = byte(i*i*37 + 11)
		}
		units := slices.AppendSeq(deal(p, content), slices.Chunk(must.Get(hex.DecodeString(parity))(t), int(p.CellBytes)))
		for lost := range uint(1) << len(units) {
			if bits.OnesCount(lost) > p.ParityUnits+1 {
				continue
			}
			failAt := map[int]int64{}
			for unit := range units {
				if lost>>unit&1 == 1 {
					failAt[unit] = 0
				}
			}
			got, err := io.ReadAll(File{p, []Group{groupOf(len(content), units, failAt)}}.Open(0))
			if len(failAt) > p.ParityUnits {
				must.Contain(t, fmt.Sprint(err), "makes up for only", "the DataNode is dead")
			} else if err != nil || !bytes.Equal(got, content) {
				t.Fatalf("%+v without the units %v gave %x: %v", p, failAt, got, err)
			}
		}
	}
}

func TestAnyFileIsReadFromAnyOffsetWhileUnitsFail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := Policy{Codec: "rs", DataUnits: rapid.IntRange(1, 6).Draw(t, "data"), ParityUnits: 3, CellBytes: rapid.Int64Range(1, 9).Draw(t, "cell")}
		file, parts := File{Policy: p}, rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 200), 0, 3).Draw(t, "groups")
		for _, part := range parts {
			units := deal(p, part)
			for range p.ParityUnits {
				parity := make([]byte, len(units[0]))
				for data, weight := range p.row(len(units)) {
					addMultiple(parity, units[data], weight)
				}
				units = append(units, parity)
			}
			failAt := rapid.MapOfN(rapid.IntRange(0, len(units)-1), rapid.Int64Range(0, 30), 0, p.ParityUnits).Draw(t, "failures")
			file.Groups = append(file.Groups, groupOf(len(part), units, failAt))
		}
		content := slices.Concat(parts...)
		offset := rapid.IntRange(0, len(content)).Draw(t, "offset")
		if err := iotest.TestReader(file.Open(int64(offset)), content[offset:]); err != nil {
			t.Fatal(err)
		}
	})
}
