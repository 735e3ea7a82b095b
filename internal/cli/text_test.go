package cli

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/must"
)

func TestShellJoinKeepsEveryArgument(t *testing.T) {
	words := []string{"", " ", "a b", "it's", `"$(id)"`, "*", "~", "a\nb", `\`, "{a,b}", "#", "é", "a=b", "!"}
	out := must.Get(exec.Command("bash", "-c", shellJoin(append([]string{"printf", `%s\0`}, words...))).Output())(t)
	must.Equal(t, "what bash saw", string(out), strings.Join(words, "\x00")+"\x00")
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
		must.Succeed(t, err)
		must.Equal(t, "the lines", got.String(), want.String())
	})
}

func TestAProgressBarShowsItsLastDrawing(t *testing.T) {
	var log logStream
	got := log.lines(prefixed("> "), []byte("windows\r\n1%\r2%\r3"), false)
	got = append(got, log.lines(prefixed("> "), []byte("%\rdone\n"), false)...)
	must.Equal(t, "the lines", string(got), "> windows\n> 2%\n> done\n")
}

func TestTablesCannotSteerTheTerminal(t *testing.T) {
	rows := newTable("A", "B")
	rows.add("\x1b[2Jx\ny", "")
	must.Equal(t, "the table", rows.render(&stream{}), "A        B\n\ufffd[2Jx y  -\n")
}
