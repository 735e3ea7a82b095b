package executor

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

// ranks are the processes 4, 5… of a job, each with a GPU of its own.
func ranks(count int) (processes []protocol.Process) {
	for local := range count {
		processes = append(processes, protocol.Process{Rank: 4 + local, Env: map[string]string{"LOCAL": strconv.Itoa(local)}, Devices: framework.GPUsOf(local)})
	}
	return processes
}

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

func TestATaskEndsWithItsLastProcess(t *testing.T) {
	t.Parallel()
	got := succeed(t, start(t), 0, protocol.Spec{
		Processes: ranks(2), GPUs: framework.GPUsOf(3, 5),
		EntryPoint: `if [ $LOCAL = 0 ]; then echo $$ >first; else until [ -s first ] && ! kill -0 $(<first) 2>&-; do sleep 0.01; done; fi
			echo "$LOCAL has GPU $CUDA_VISIBLE_DEVICES"`,
	})
	must.Equal(t, "stdout", sortedLines(got), "[rank 4] 0 has GPU 3\n[rank 5] 1 has GPU 5\n")
}

func TestTheFirstProcessToFailEndsTheOthers(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{Processes: ranks(3), Grace: longGrace, EntryPoint: `case $LOCAL in
		0) trap 'echo lost a peer >&2; exit 1' TERM; sleep 600 & touch 0; wait;;
		1) until [ -e 0 ] && [ -e 2 ]; do sleep 0.01; done; echo out of memory >&2; exit 9;;
		2) trap '' TERM; touch 2; exec sleep 600;;
	esac`})
	exit := c.AwaitExit(0)
	must.Equal(t, "cause", exit.Cause, protocol.Finished)
	must.Equal(t, "code", exit.Code, 9)
	must.Equal(t, "rank", *exit.Rank, 5)
	must.Equal(t, "tail", exit.StderrTail, "[rank 4] lost a peer\n[rank 5] out of memory\n")
}

func TestEveryProcessGetsItsGrace(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{Processes: ranks(2), EntryPoint: `trap 'sleep 0.$LOCAL; echo saved; exit 1' TERM; sleep 600 & echo up; wait`})
	c.AwaitLog("stdout", "[rank 4] up")
	c.AwaitLog("stdout", "[rank 5] up")
	c.Order(protocol.Order{Want: protocol.Stop, Grace: longGrace})
	must.Equal(t, "cause", c.AwaitExit(0).Cause, protocol.Stopped)
	must.Contain(t, c.Log("stdout"), "[rank 4] saved\n", "[rank 5] saved\n")
}

func TestALineWithNoEndIsShown(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{Processes: ranks(2), EntryPoint: `[ $LOCAL = 0 ] || printf '\r10%%\r20%%'; ` + forever})
	c.AwaitLog("stdout", "20%")
	must.Equal(t, "stdout", c.Log("stdout"), "\r[rank 5] 10%\r[rank 5] 20%")
}

func TestEachRanksOutputSurvivesAnyInterleaving(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var log bytes.Buffer
		shared := &sharedLog{sink: &log}
		writers := []*rankWriter{{log: shared, label: "<0>"}, {log: shared, label: "<1>"}}
		written := make([]string, len(writers))
		for range rapid.IntRange(0, 20).Draw(t, "writes") {
			rank, text := rapid.IntRange(0, 1).Draw(t, "rank"), rapid.StringMatching(`[ab\r\n]{0,6}`).Draw(t, "text")
			fmt.Fprint(writers[rank], text)
			written[rank] += text
			if rapid.Bool().Draw(t, "impatient") {
				writers[rank].flush()
			}
		}
		writers[0].flush()
		writers[1].flush()

		isEnd := func(r rune) bool { return r == '\r' || r == '\n' }
		read := make([]string, len(writers))
		for piece := range strings.FieldsFuncSeq(log.String(), isEnd) {
			rank := slices.IndexFunc(writers, func(w *rankWriter) bool { return strings.HasPrefix(piece, w.label) })
			if rank < 0 {
				t.Fatalf("%q has no label in %q", piece, log.String())
			}
			read[rank] += strings.TrimPrefix(piece, writers[rank].label)
		}
		for rank, text := range written {
			if want := strings.Join(strings.FieldsFunc(text, isEnd), ""); read[rank] != want {
				t.Fatalf("rank %d wrote %q, and the log is %q", rank, text, log.String())
			}
		}
	})
}
