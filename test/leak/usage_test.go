//go:build soak

package leak

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

const mebibyte = 1 << 20

// usage is what a server holds, with the AMs inside it.
type usage struct {
	HeapMiB, ResidentMiB, Goroutines, Files, ZNodes, StoreMiB, DiskMiB float64
}

func (u usage) String() string {
	return fmt.Sprintf("heap %.1f MiB, resident %.1f MiB, %.0f goroutines, %.0f open files, %.0f znodes of %.2f MiB, disk %.1f MiB",
		u.HeapMiB, u.ResidentMiB, u.Goroutines, u.Files, u.ZNodes, u.StoreMiB, u.DiskMiB)
}

func (u usage) values() []float64 {
	return []float64{u.HeapMiB, u.ResidentMiB, u.Goroutines, u.Files, u.ZNodes, u.StoreMiB, u.DiskMiB}
}

// within reports whether u is above start by no more than growth.
func (u usage) within(start, growth usage) bool {
	for i, value := range u.values() {
		if value > start.values()[i]+growth.values()[i] {
			return false
		}
	}
	return true
}

type meter struct {
	*testing.T
	server *harness.Server
	store  *zk.Conn
}

func (m meter) read() usage {
	// Each reading makes garbage, so this soon ends, just after a collection.
	first := m.metrics()
	now := first
	for now["go_gc_duration_seconds_count"] == first["go_gc_duration_seconds_count"] {
		now = m.metrics()
	}
	znodes, bytes := m.tree(m.server.Root)
	return usage{
		HeapMiB: now["go_memstats_heap_alloc_bytes"] / mebibyte, ResidentMiB: now["process_resident_memory_bytes"] / mebibyte,
		Goroutines: now["go_goroutines"], Files: now["process_open_fds"],
		ZNodes: znodes, StoreMiB: bytes / mebibyte, DiskMiB: m.disk() / mebibyte,
	}
}

func (m meter) metrics() map[string]float64 {
	scraped := servertest.Caller{URL: m.server.URL()}.Get(m, "/metrics")
	values := map[string]float64{}
	for line := range strings.Lines(scraped.Text) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseFloat(text, 64) // Comments count as 0.
	}
	for _, name := range []string{"go_memstats_heap_alloc_bytes", "process_resident_memory_bytes", "go_goroutines", "process_open_fds"} {
		if values[name] == 0 {
			m.Fatalf("the server does not report %s", name)
		}
	}
	return values
}

func (m meter) tree(path string) (znodes, bytes float64) {
	children, stat, err := m.store.Children(path)
	if errors.Is(err, zk.ErrNoNode) {
		return 0, 0
	}
	must.Succeed(m, err)
	znodes = 1
	bytes = float64(stat.DataLength)
	for _, child := range children {
		moreZNodes, moreBytes := m.tree(path + "/" + child)
		znodes += moreZNodes
		bytes += moreBytes
	}
	return znodes, bytes
}

// disk counts whole blocks, since most of the files are tiny.
func (m meter) disk() (bytes float64) {
	const block = 4096
	_ = filepath.Walk(m.server.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&fs.ModeSymlink == 0 { // Files come and go meanwhile.
			bytes += float64((info.Size() + block - 1) / block * block)
		}
		return nil
	})
	return bytes
}
