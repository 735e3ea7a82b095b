package tasklog

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
)

func TestACutStreamKeepsItsStartAndItsEndAtTheirOffsets(t *testing.T) {
	const keep = 40
	rapid.Check(t, func(r *rapid.T) {
		dir := Dir(t.TempDir())
		w, limit := NewWriter(string(dir), Stdout), rapid.SampledFrom([]int64{0, 160, 1600}).Draw(r, "limit")
		text := rapid.StringMatching(`[a-z]{1,200}`).Draw(r, "text")
		text += strings.Repeat("0123456789", rapid.IntRange(0, 200).Draw(r, "lines"))
		must.Succeed(r, w.Begin(1, limit))
		write(r, w, text)
		must.Succeed(r, w.Close())

		want := map[int64]string{0: text}
		if tail := len(text) - keep/4*3; len(text) > keep {
			want = map[int64]string{0: text[:keep/4], int64(tail): text[tail:]}
		}
		for range 2 {
			must.Succeed(r, dir.Cut(t.Context(), keep))
			parts := map[int64]string{}
			for offset := int64(0); offset < int64(len(text)); {
				span := must.Get(Open(t.Context(), dir, 1, Stdout, offset, 1<<20))(r)
				must.Equal(r, "the stream's length", span.Size, int64(len(text)))
				parts[span.Offset] = string(must.Get(io.ReadAll(span))(r))
				offset = span.Next()
			}
			must.Equal(r, "what is kept", parts, want)
		}
	})
}

func TestACutSparesWhatIsLinkedOrIsNoLog(t *testing.T) {
	dir, elsewhere, text := t.TempDir(), t.TempDir(), strings.Repeat("x", 100)
	spared := []string{filepath.Join(elsewhere, "copy"), filepath.Join(elsewhere, "target"), filepath.Join(dir, "notes")}
	for _, path := range spared {
		must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
	}
	must.Succeed(t, os.Link(spared[0], filepath.Join(dir, "stdout")))
	must.Succeed(t, os.Symlink(spared[1], filepath.Join(dir, "stderr")))
	must.Succeed(t, Dir(dir).Cut(t.Context(), 8))
	for _, path := range spared {
		must.Equal(t, path, string(must.Get(os.ReadFile(path))(t)), text)
	}
}
