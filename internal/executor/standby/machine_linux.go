package standby

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

const cgroupRoot = "/sys/fs/cgroup"

// machine is the memory that the kernel gives the container: the whole, and that of the cgroups above it.
type machine struct{ groups []cgroup }

// cgroup is one that has a limit. Its files have other names in each version.
type cgroup struct {
	dir string
	cgroupFiles
}

type cgroupFiles struct {
	limit, usage string
	// cached are the lines of memory.stat that count what the kernel frees before it kills.
	cached [2]string
}

var (
	version1 = cgroupFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", [2]string{"total_inactive_file", "total_active_file"}}
	version2 = cgroupFiles{"memory.max", "memory.current", [2]string{"inactive_file", "active_file"}}
)

func findMachine() (m machine) {
	self, err := procfs.Self()
	if err != nil {
		return m
	}
	memberships, _ := self.Cgroups() // A kernel may have none.
	total := readNumber("/proc/meminfo", "MemTotal:") << 10
	for _, membership := range memberships {
		root, files := cgroupRoot, version2
		if slices.Contains(membership.Controllers, "memory") {
			root = path.Join(cgroupRoot, "memory")
			files = version1
		} else if membership.HierarchyID != 0 {
			continue
		}
		for dir := path.Join(root, membership.Path); strings.HasPrefix(dir, root); dir = path.Dir(dir) {
			if limit := readNumber(path.Join(dir, files.limit), ""); limit > 0 && limit < total {
				m.groups = append(m.groups, cgroup{dir, files})
			}
		}
	}
	return m
}

func (m machine) bounds() (bounds []bound) {
	info := readText("/proc/meminfo")
	if total, available := numberIn(info, "MemTotal:")<<10, numberIn(info, "MemAvailable:")<<10; available > 0 {
		bounds = append(bounds, bound{name: "the machine's memory", limit: total, used: total - available})
	}
	for _, g := range m.groups {
		stat := readText(path.Join(g.dir, "memory.stat"))
		used := readNumber(path.Join(g.dir, g.usage), "") - numberIn(stat, g.cached[0]) - numberIn(stat, g.cached[1])
		if limit := readNumber(path.Join(g.dir, g.limit), ""); limit > 0 {
			bounds = append(bounds, bound{name: "the cgroup's memory", limit: limit, used: used})
		}
	}
	return bounds
}

func readText(file string) string {
	text, _ := os.ReadFile(file) // A file that is missing sets no limit.
	return string(text)
}

func readNumber(file, label string) int64 { return numberIn(readText(file), label) }

// numberIn is the number after the label at the start of a line, or 0.
func numberIn(text, label string) int64 {
	_, rest, _ := strings.Cut("\n"+text, "\n"+label)
	for word := range strings.FieldsSeq(rest) {
		number, _ := strconv.ParseInt(word, 10, 64)
		return number
	}
	return 0
}
