package cli

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/client"
)

func TestShellJoinKeepsEveryArgument(t *testing.T) {
	words := []string{"", " ", "a b", "it's", `"$(id)"`, "*", "~", "a\nb", `\`, "{a,b}", "#", "é", "a=b", "!"}
	out, err := exec.Command("bash", "-c", shellJoin(append([]string{"printf", `%s\0`}, words...))).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("bash saw %q, want %q (%v)", out, want, err)
	}
}

func TestMergedLinesDoNotDependOnChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOf(rapid.StringOf(rapid.SampledFrom([]rune("ab\n")))).Draw(t, "chunks")
		var got, want strings.Builder
		for line := range strings.Lines(strings.Join(chunks, "")) {
			want.WriteString("> " + strings.TrimSuffix(line, "\n") + "\n")
		}
		_, err := new(logStream).copy(lineWriter{&got, prefixed("> ")}, func(options client.LogOptions) (client.LogChunk, error) {
			chunk := client.LogChunk{Offset: options.Offset}
			for len(chunk.Data) == 0 && len(chunks) > 0 {
				chunk.Data = []byte(chunks[0])
				chunks = chunks[1:]
			}
			return chunk, nil
		}, true)
		if err != nil || got.String() != want.String() {
			t.Errorf("got %q, want %q (%v)", got.String(), want.String(), err)
		}
	})
}

func TestAProgressBarShowsItsLastDrawing(t *testing.T) {
	var log logStream
	got := log.lines(prefixed("> "), []byte("windows\r\n1%\r2%\r3"), false)
	got = append(got, log.lines(prefixed("> "), []byte("%\rdone\n"), false)...)
	if want := "> windows\n> 2%\n> done\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTablesCannotSteerTheTerminal(t *testing.T) {
	rows := newTable("A", "B")
	rows.add("\x1b[2Jx\ny", "")
	if got, want := rows.render(&stream{}), "A        B\n\ufffd[2Jx y  -\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
