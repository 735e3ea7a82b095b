package stacks

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

var files = map[string]string{
	"all_reduce": "torch/distributed/distributed_c10d.py", "barrier": "torch/distributed/distributed_c10d.py", "backward": "torch/autograd/graph.py",
}

// gather takes a task for each text, whose words are the functions of its rank's stack, or else
// "ps" for its role, "suspended", "unheard", "ended", or "~" before the frames that move.
func gather(tasks ...string) framework.Stacks {
	var g Gathering
	for rank, text := range tasks {
		task := framework.Process{TaskRoleName: "worker", TaskIndex: rank, Host: fmt.Sprint("node", rank)}
		stack := protocol.Stack{Part: protocol.RankStack, StackGroup: framework.StackGroup{Processes: []framework.Process{{PID: 100 + rank, Rank: &rank}}}}
		for word := range strings.FieldsSeq(text) {
			switch word {
			case "ps":
				task.TaskRoleName = word
			case "suspended":
				stack.Processes[0].Suspended = true
			case "~":
				stack.Moving = true
				stack.Steady = len(stack.Frames)
			default:
				file, isLibrary := files[word]
				if !isLibrary {
					file = fmt.Sprintf("/%s/train.py", task.Host)
				}
				stack.Frames = append(stack.Frames, framework.Frame{File: file, Line: len(word), Function: word})
			}
		}
		switch text {
		case "unheard":
			g.AddUnread(Unheard, task)
		case "ended":
			g.AddTask(task, []protocol.Stack{{Part: protocol.UnreadStack, Reason: Ended, StackGroup: framework.StackGroup{Processes: stack.Processes}}})
		default:
			g.AddTask(task, []protocol.Stack{stack})
		}
	}
	return g.Stacks()
}

func TestRanksAreNamedOnlyOnEvidence(t *testing.T) {
	for name, test := range map[string]struct {
		tasks []string
		want  []int
	}{
		"all alike":                            {[]string{"main load", "main load", "main load"}, nil},
		"one differs":                          {[]string{"main step", "main load", "main step"}, []int{1}},
		"one is in another collective":         {[]string{"main all_reduce", "main all_reduce", "main barrier"}, []int{2}},
		"one of two keeps the other waiting":   {[]string{"main all_reduce", "main load"}, []int{1}},
		"two differ, and neither waits":        {[]string{"main step", "main load"}, nil},
		"two wait in different collectives":    {[]string{"main all_reduce", "main barrier"}, nil},
		"a pipeline waits for one":             {[]string{"main all_reduce", "main barrier", "main load"}, []int{2}},
		"one waits for most":                   {[]string{"main all_reduce", "main load", "main load"}, nil},
		"one waits for most in backward":       {[]string{"main backward", "main load", "main load"}, nil},
		"one waits for most, and one differs":  {[]string{"main barrier", "main save", "main load", "main load", "main load"}, nil},
		"one of two is in backward":            {[]string{"main backward", "main item"}, nil},
		"most wait in backward":                {[]string{"main backward", "main load", "main backward"}, []int{1}},
		"all differ":                           {[]string{"main step", "main save", "main load"}, nil},
		"half and half":                        {[]string{"main step", "main step", "main load", "main load"}, nil},
		"a whole node differs":                 {[]string{"main step", "main step", "main step", "main load", "main load"}, []int{3, 4}},
		"a parameter server always differs":    {[]string{"ps main serve", "main step", "main step"}, nil},
		"a master runs the workers' script":    {[]string{"ps main load", "main all_reduce", "main all_reduce"}, []int{0}},
		"one is suspended where the rest wait": {[]string{"main all_reduce", "suspended main all_reduce"}, []int{1}},
		"all are suspended":                    {[]string{"suspended main load", "suspended main load"}, nil},
		"one is not heard":                     {[]string{"main load", "unheard", "main all_reduce"}, []int{1}},
		"none is heard":                        {[]string{"unheard", "unheard"}, nil},
		"all spin in one loop":                 {[]string{"main ~ poll", "main ~ check", "main ~ check"}, nil},
		"one seems to rest in their loop":      {[]string{"main poll", "main ~ check", "main ~ check"}, nil},
		"one is outside their loop":            {[]string{"main load", "main wait ~ check", "main wait ~ poll"}, []int{0}},
	} {
		var got []int
		for _, p := range gather(test.tasks...).Suspects {
			got = append(got, p.TaskIndex)
		}
		must.Equal(t, name, got, test.want)
	}
}

func TestExitedRanksAreMentioned(t *testing.T) {
	must.Equal(t, "alone", Verdict(gather("main barrier", "ended", "main barrier")), "Rank 1 (worker/1 on node1, pid 101) has already exited.")
	must.Contain(t, Verdict(gather("main barrier", "ended", "ended", "main load")),
		"Rank 3 (worker/3 on node3, pid 103) stands out", ". Ranks 1, 2 (worker/1, worker/2) have already exited.")
}

func TestFormat(t *testing.T) {
	all := gather("main step", "main step", "suspended main load", "main step", "main step", "main step", "unheard")
	must.Equal(t, "the text", Verdict(all)+"\n"+Format(all), `Task worker/6 on node6 stands out: not heard from, while the others are.

Rank 2 (worker/2 on node2, pid 102), suspended:
  File "/node2/train.py", line 4, in main
  File "/node2/train.py", line 4, in load

Ranks 0, 1, 3-5 (worker/0, worker/1, worker/3-5):
  File "/node0/train.py", line 4, in main
  File "/node0/train.py", line 4, in step

Not read:
  Task worker/6 on node6: its node was not heard in time
`)
}

func TestALargeJobsReportIsBounded(t *testing.T) {
	deep := strings.Repeat("forward ", 127)
	var tasks []string
	for rank := range 1000 {
		tasks = append(tasks, deep+"usual", fmt.Sprint(deep, "own", rank))
	}
	all := gather(tasks...)
	must.Equal(t, "it fits a call", len(must.Get(json.Marshal(all))(t)) < 1<<20, true)
	must.Equal(t, "what is said of the rest", all.Unread[0].Reason, tooMany)
	listed := len(all.Unread[0].Processes)
	for _, group := range all.Ranks {
		listed += len(group.Processes)
	}
	must.Equal(t, "the ranks that are accounted for", listed, len(tasks))

	brief := Brief(all, 5<<10)
	must.Equal(t, "the brief form fits", len(brief) <= 5<<10, true)
	must.Contain(t, brief, "in own0\n", "in usual\n", "  ...\n", "Other stacks", tooMany)
}
