package training

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// samples is the size of the data set of testdata/worlds.
const samples = 16

// world is a way to launch one of the scripts of testdata/worlds, and what must come of it.
type world struct {
	name, command string
	// runtime is PyTorch unless set, and tasks 2.
	runtime                framework.Runtime
	tasks, processes, gpus int
	// size is what a collective must count, and ranks, if that differs, how many
	// processes must share the data.
	size, ranks int
	// refusal, in place of a size, is part of the error that must end the job.
	refusal string
}

// lightningWorlds are also in the quick suite.
var lightningWorlds = []world{
	{name: "Lightning", command: "python with_lightning.py trainer strategy=ddp num_nodes=2", size: 2},
	{name: "Lightning without num_nodes", command: "python with_lightning.py trainer strategy=ddp", refusal: "Give it num_nodes=2 and devices=1"},
	{name: "Lightning with its defaults", command: "python with_lightning.py trainer", refusal: "Give it num_nodes=2 and devices=1"},
	{name: "Lightning with two devices in a lone task", command: "python with_lightning.py trainer devices=2", tasks: 1, gpus: 2, size: 2},
}

func TestLightningIsOneWorld(t *testing.T) {
	interpreter := pythonWith(t, "HEDDLE_TEST_PYTHON", "lightning")
	t.Parallel()
	// Each case takes a core for half a minute, so Hadoop gets only the first.
	for setup, worlds := range map[harness.Setup][]world{harness.Embedded: lightningWorlds, harness.Hadoop: lightningWorlds[:1]} {
		t.Run(string(setup), func(t *testing.T) {
			server := harness.Start(t, setup, harness.Options{})
			for _, w := range worlds {
				t.Run(w.name, func(t *testing.T) { w.check(t, server, interpreter, func(*framework.Descriptor) {}) })
			}
		})
	}
}

func (w world) descriptor(t *testing.T, interpreter python) *framework.Descriptor {
	scripts := must.Get(filepath.Abs("testdata/worlds"))(t)
	role := framework.NewTaskRole(cmp.Or(w.tasks, 2), "cp "+scripts+"/*.py .; "+w.command)
	role.TaskService.Processes = framework.Processes(w.processes)
	role.TaskService.Resource = framework.Resource{CPUNumber: 1, MemoryMB: 6144, GPUNumber: w.gpus, DiskType: "HDD"}
	descriptor := framework.NewDescriptor()
	descriptor.Runtime = cmp.Or(w.runtime, framework.PyTorch)
	descriptor.Env = map[string]string{"PATH": interpreter.path()}
	descriptor.TaskRoles["worker"] = role
	return &descriptor
}

func (w world) check(t *testing.T, server *harness.Server, interpreter python, adjust func(*framework.Descriptor)) {
	descriptor := w.descriptor(t, interpreter)
	adjust(descriptor)
	job := server.Job(strings.ReplaceAll(w.name, " ", "-")).Put(descriptor)
	end := job.AwaitEnd().Status
	diagnostics := ptr.Value(end.ExitDiagnostics)
	must.Equal(t, fmt.Sprintf("whether it failed (exit code %d: %s)", *end.ExitCode, diagnostics), *end.ExitCode != 0, w.refusal != "")
	must.Contain(t, diagnostics, w.refusal)
	if w.refusal == "" {
		w.judge(t, job.File("results"))
	}
}

// judge reads a line for each process: the size of its world, and its samples.
func (w world) judge(t *testing.T, results string) {
	t.Log("the results:\n" + results)
	ranks, seen := cmp.Or(w.ranks, w.size), map[string]bool{}
	lines := slices.Collect(strings.Lines(results))
	for _, line := range lines {
		numbers := strings.Fields(line)
		must.Equal(t, "the size of the world", numbers[0], strconv.Itoa(w.size))
		must.Equal(t, "the samples of one process", len(numbers[1:]), samples/ranks)
		for _, sample := range numbers[1:] {
			seen[sample] = true
		}
	}
	must.Equal(t, "the processes", len(lines), ranks)
	must.Equal(t, "the samples that they saw between them", len(seen), samples)
}
