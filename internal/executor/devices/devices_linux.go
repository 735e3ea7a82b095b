// Package devices finds the NVIDIA GPUs that a container really has, without waking any.
//
// One GPU has up to three numbers:
//
//	index     its place on the node's PCI bus; nvidia-smi on the node and all of Heddle go by it
//	minor     the N of /dev/nvidiaN, which follows no order
//	position  its place among the GPUs that the container can open; CUDA there goes by it
//
// YARN hides the other GPUs in one of two ways. A control group leaves their files, and forbids
// opening them. Docker leaves the files out, and perhaps the driver's entries in /proc too.
package devices

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
)

// GPU is one of a node's devices.
type GPU struct{ Index, Minor int }

// View is what a container sees of its node's GPUs.
type View struct {
	// Open are those that it can open, by position.
	Open []GPU
	// Whole says that the node is known to have no others.
	Whole bool
	// Guessed says that nothing shows their order on the bus, so that each Index is only the Minor.
	Guessed bool
}

// Survey looks at the /dev, /proc and /sys below root. given is NVIDIA_VISIBLE_DEVICES, in which
// YARN names the indexes for NVIDIA's Docker runtime. onNode is how many GPUs the node has, or 0.
// That is fewer than the machine's if the NodeManager is itself confined to some, as in a pod.
func Survey(root, given string, onNode int) View {
	addresses := busAddresses(root)
	open, denied := deviceFiles(root, addresses)
	bus := busOrder(root)
	view := View{Whole: len(open) == onNode || len(denied) == 0 && len(bus) == len(open)}
	named := parseIndexes(given)
	indexOf := func(minor int) int { return minor }
	switch {
	case len(addresses) > 0 && len(denied) > 0:
		// The NodeManager may itself be in a container, and then counts only the files that are there.
		all := byAddress(slices.Concat(open, denied), addresses)
		indexOf = func(minor int) int { return slices.Index(all, minor) }
	case len(addresses) > 0 && (len(bus) > 0 || len(addresses) > len(open)):
		all := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(bus, maps.Values(addresses)))))
		indexOf = func(minor int) int { return slices.Index(all, addresses[minor]) }
	case len(denied) == 0 && len(named) == len(open):
		indexOf = func(minor int) int { return named[slices.Index(open, minor)] }
	default:
		view.Guessed = true
	}
	for _, minor := range open {
		if index := indexOf(minor); index < framework.MaxGPUs {
			view.Open = append(view.Open, GPU{Index: index, Minor: minor})
		}
	}
	return view
}

// Own returns the GPUs of a container that YARN gave so many, or nil if its files do not tell.
// managed is the plugin's setting allowed-gpu-devices. Every container can open the GPUs that it omits.
func (v View) Own(count int, managed string) []GPU {
	own := v.Open
	if len(own) > count {
		own = slices.DeleteFunc(slices.Clone(own), func(gpu GPU) bool { return !listsMinor(managed, gpu.Minor) })
	} else if v.Whole {
		return nil
	}
	if len(own) != count {
		return nil
	}
	return own
}

// Positions maps the position of each of these GPUs to its index. If the container does not have
// their files, they are taken to be all that it has.
func (v View) Positions(own []GPU) map[int]int {
	found, counted := map[int]int{}, map[int]int{}
	for i, gpu := range own {
		counted[i] = gpu.Index
		if position := slices.IndexFunc(v.Open, func(open GPU) bool { return open.Minor == gpu.Minor }); position >= 0 {
			found[position] = gpu.Index
		}
	}
	if len(found) < len(own) {
		return counted
	}
	return found
}

// listsMinor reads a list like "0:0,1:2", of indexes and their minors.
func listsMinor(list string, minor int) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
		return strings.HasSuffix(strings.TrimSpace(entry), ":"+strconv.Itoa(minor))
	})
}

// parseIndexes returns nil for any other kind of list, such as "all" or UUIDs.
func parseIndexes(list string) (indexes []int) {
	for entry := range strings.SplitSeq(list, ",") {
		index, err := strconv.Atoi(entry)
		if err != nil || index < 0 {
			return nil
		}
		indexes = append(indexes, index)
	}
	slices.Sort(indexes)
	return indexes
}

// deviceFiles lists the minors that have files, in the order of the bus where that is known.
func deviceFiles(root string, addresses map[int]string) (open, denied []int) {
	entries, _ := os.ReadDir(filepath.Join(root, "dev")) // Without it there are no GPUs.
	for _, entry := range entries {
		number, isNVIDIA := strings.CutPrefix(entry.Name(), "nvidia")
		minor, err := strconv.Atoi(number)
		// Some machines make files for more GPUs than they have.
		if !isNVIDIA || err != nil || minor < 0 || len(addresses) > 0 && addresses[minor] == "" {
			continue
		}
		// Asking for access consults the control group. Opening would also wake the device, which may hang.
		switch err := unix.Access(filepath.Join(root, "dev", entry.Name()), unix.R_OK); {
		case err == nil:
			open = append(open, minor)
		case errors.Is(err, os.ErrPermission):
			denied = append(denied, minor)
		}
	}
	return byAddress(open, addresses), denied
}

func byAddress(minors []int, addresses map[int]string) []int {
	slices.SortFunc(minors, func(a, b int) int { return cmp.Or(strings.Compare(addresses[a], addresses[b]), a-b) })
	return minors
}

// busAddresses has the PCI address of each minor that the driver shows.
func busAddresses(root string) map[int]string {
	addresses := map[int]string{}
	dir := filepath.Join(root, "proc/driver/nvidia/gpus")
	entries, _ := os.ReadDir(dir) // It is missing without the driver.
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name(), "information"))
		_, rest, _ := strings.Cut(string(text), "Device Minor:")
		number, _, _ := strings.Cut(rest, "\n")
		if minor, err := strconv.Atoi(strings.TrimSpace(number)); err == nil {
			addresses[minor] = strings.ToLower(entry.Name())
		}
	}
	return addresses
}

// busOrder lists the PCI addresses of all the machine's GPUs, which Docker does not hide.
func busOrder(root string) (addresses []string) {
	entries, _ := os.ReadDir(filepath.Join(root, "sys/bus/pci/drivers/nvidia")) // It is missing without the driver.
	for _, entry := range entries {
		if strings.Count(entry.Name(), ":") == 2 {
			addresses = append(addresses, entry.Name())
		}
	}
	return addresses
}
