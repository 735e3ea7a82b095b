package devices

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/test/support/must"
)

// The machine has four GPUs, whose minors are not in the order of the bus.
var (
	minors    = []int{2, 3, 0, 1}
	addresses = []string{"0000:18:00.0", "0000:3b:00.0", "0000:86:00.0", "0001:af:00.0"}
	all       = []int{0, 1, 2, 3}
)

// machine lists, by index, the GPUs that a container finds in each place.
type machine struct {
	open, denied, proc, sys []int
	spareFiles              bool
}

func (m machine) write(t *testing.T) string {
	root := must.Get(os.MkdirTemp("", "heddle-devices-"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	must.Succeed(t, os.Chmod(root, 0o755))
	file := func(name, text string, mode os.FileMode) {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must.Succeed(t, os.WriteFile(filepath.Join(root, name), []byte(text), mode))
	}
	for _, name := range []string{"dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia-nvswitch0"} {
		file(name, "", 0o644)
	}
	if m.spareFiles {
		file("dev/nvidia15", "", 0o644)
	}
	for _, i := range m.open {
		file(fmt.Sprint("dev/nvidia", minors[i]), "", 0o644)
	}
	for _, i := range m.denied {
		file(fmt.Sprint("dev/nvidia", minors[i]), "", 0)
	}
	for _, i := range m.proc {
		file("proc/driver/nvidia/gpus/"+addresses[i]+"/information", fmt.Sprintf("Model: \t\t A100\nDevice Minor: \t %d\nGPU Excluded:\t No\n", minors[i]), 0o644)
	}
	for _, i := range m.sys {
		file("sys/bus/pci/drivers/nvidia/"+addresses[i], "", 0o644)
		file("sys/bus/pci/drivers/nvidia/unbind", "", 0o644)
	}
	return root
}

// surveyUnprivileged uses a thread whose real user is not root, so that modes count. That ends with its goroutine.
func surveyUnprivileged(root, given string, onNode int) View {
	view := make(chan View)
	go func() {
		runtime.LockOSThread()
		const nobody, unchanged = 65534, ^uintptr(0)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, nobody, unchanged, unchanged) // Only root may, and only root needs to.
		view <- Survey(root, given, onNode)
	}()
	return <-view
}

func TestOwnGPUs(t *testing.T) {
	for name, test := range map[string]struct {
		machine
		given, managed string
		count, onNode  int
		// want maps positions in the container to indexes on the node.
		want map[int]int
	}{
		"no GPUs":                     {count: 1},
		"no isolation":                {machine: machine{open: all, proc: all, sys: all}, count: 2},
		"the whole machine":           {machine: machine{open: all, proc: all, sys: all}, count: 4},
		"a control group":             {machine: machine{open: []int{1, 2}, denied: []int{0, 3}, proc: all, sys: all}, count: 2, want: map[int]int{0: 1, 1: 2}},
		"files for GPUs that are not": {machine: machine{open: []int{3}, denied: []int{0, 1, 2}, proc: all, spareFiles: true}, count: 1, want: map[int]int{0: 3}},
		"a NodeManager in a pod":      {machine: machine{open: []int{3}, denied: []int{2}, proc: all, sys: all}, count: 1, want: map[int]int{0: 1}},
		"all of a pod's GPUs":         {machine: machine{open: []int{2, 3}, proc: []int{2, 3}, sys: all}, count: 2, onNode: 2},
		"all of a confined node's":    {machine: machine{open: []int{2, 3}, denied: []int{0, 1}, proc: all, sys: all}, count: 2, onNode: 2},
		"a GPU that YARN leaves out": {
			machine: machine{open: []int{0, 2}, denied: []int{1, 3}, proc: all, sys: all}, managed: "1:3, 2:0,3:1", count: 1, want: map[int]int{1: 2},
		},
		"the same, with no settings": {machine: machine{open: []int{0, 2}, denied: []int{1, 3}, proc: all, sys: all}, count: 1},
		"Docker with --device":       {machine: machine{open: []int{1, 3}, proc: all}, count: 2, want: map[int]int{0: 1, 1: 3}},
		"NVIDIA's runtime":           {machine: machine{open: []int{2, 3}, proc: []int{2, 3}, sys: all}, given: "void", count: 2, onNode: 4, want: map[int]int{0: 2, 1: 3}},
		"the same, with no /sys":     {machine: machine{open: []int{1, 2}, proc: []int{1, 2}}, given: "2,1", count: 2, want: map[int]int{0: 1, 1: 2}},
		"nothing but files":          {machine: machine{open: []int{0, 1}}, given: "all", count: 2, want: map[int]int{0: 2, 1: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			view := surveyUnprivileged(test.write(t), test.given, test.onNode)
			must.Equal(t, "the GPUs", fmt.Sprint(view.Positions(view.Own(test.count, test.managed))), fmt.Sprint(test.want))
		})
	}
}

func TestPositionsOfGPUsThatThePluginNames(t *testing.T) {
	named := []GPU{{Index: 1, Minor: 3}, {Index: 3, Minor: 1}}
	privileged := Survey(machine{open: all, proc: all, sys: all}.write(t), "", 0)
	must.Equal(t, "where all can be opened", privileged.Positions(named), map[int]int{1: 1, 3: 3})
	must.Equal(t, "where none has a file", View{}.Positions(named), map[int]int{0: 1, 1: 3})
}
