package signs

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func defaultPatterns() Patterns {
	settings := protocol.DefaultSettings()
	return Compile(settings.NodeFaults, settings.GPUFaults, logrus.New())
}

func TestAWatchSeesSignsHoweverTheyAreWritten(t *testing.T) {
	noise := strings.Repeat("x", 3*maxCarryBytes)
	stderr := []byte(noise + " Xid (a): 79\nXid (b): 79\nXid 31\nGPU is lost " + noise + "\nDriver/library version mismatch")
	for _, size := range []int{1, 7, maxCarryBytes, len(stderr)} {
		var got string
		stream := defaultPatterns().Watch(true, func(quotes string) { got = quotes }).Stream()
		for piece := range slices.Chunk(stderr, size) {
			must.Get(stream.Write(piece))(t)
		}
		must.Equal(t, "the quotes", got, "Xid (a): 79\nGPU is lost\nDriver/library version mismatch\n")
	}
}

func TestClues(t *testing.T) {
	for expression, want := range map[string][]string{
		`(?i)uncorrectable (ECC|NVLink) error`: {"uncorrectable "},
		`\bXid\b:? *(48|9[25])`:                {"xid"},
		`(Bus|lost)+`:                          {"bus", "lost"},
		`(a long prelude)?down`:                {"down"},
		`lost|\d+`:                             nil,
	} {
		must.Equal(t, "the clues of "+expression, cluesOf(expression), want)
	}
}

func BenchmarkWatch(b *testing.B) {
	chunk := strings.Repeat("Epoch 3:  41%|████▏     | 410/1000 [01:02<01:29, 6.6it/s, loss=0.4812]\n", 800)
	stream := defaultPatterns().Watch(true, func(string) {}).Stream()
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		must.Get(io.WriteString(stream, chunk))(b)
	}
}
