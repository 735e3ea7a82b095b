package disk

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

// dropped takes leftovers as owner and MiB, newest first and a minute apart. Each has an inode for each MiB.
func dropped(t *testing.T, bounds Bounds, space Space, leftovers string) string {
	now := time.Now()
	var all []Leftover
	for i, word := range strings.Fields(leftovers) {
		l := Leftover{Name: word, Owner: word[:1], Ended: now.Add(-time.Duration(i) * time.Minute)}
		must.Get(fmt.Sscan(word[1:], &l.Inodes))(t)
		l.Bytes = l.Inodes << 20
		all = append(all, l)
	}
	var names []string
	for _, l := range bounds.Excess(all, space, now) {
		names = append(names, l.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestLeftoversGoFromTheOwnerWhoHasMost(t *testing.T) {
	bounds := Bounds{Age: 5 * time.Minute, Count: 5, Bytes: 100 << 20}
	for name, test := range map[string]struct{ all, dropped string }{
		"all fit":                 {"a10 b10 a10", ""},
		"one user's oldest":       {"a10 a60 a30 a20", "a20"},
		"another's large log":     {"a1 a500 b10 b20", "a500"},
		"the newest is large":     {"a500 b10 a20", ""},
		"the largest user varies": {"c1 a70 b60 a50 b40", "a50 a70 b40"},
		"another's many logs":     {"a1 a2 a3 a4 a5 b1", "a5"},
		"too old":                 {"a1 a2 a3 a4 b1 a5 b2", "a5 b2"},
	} {
		must.Equal(t, name, dropped(t, bounds, Space{}, test.all), test.dropped)
	}
}

func TestLeftoversFollowTheDisk(t *testing.T) {
	mib := func(total, free int64) Space {
		return Space{Total: Size{Bytes: total << 20}, Free: Size{Bytes: free << 20}}
	}
	inodes := func(total, free int64) Space { return Space{Total: Size{Inodes: total}, Free: Size{Inodes: free}} }
	for name, test := range map[string]struct {
		space   Space
		dropped string
	}{
		"a large disk":       {mib(10_000, 9000), ""},
		"a small disk":       {mib(1000, 800), "a43"},
		"little is free":     {mib(10_000, 500), "a42 a43"},
		"nothing is free":    {mib(10_000, 0), "a40 a41 a42 a43"},
		"few inodes":         {inodes(1000, 830), "a43"},
		"no inode is free":   {inodes(10_000, 0), "a40 a41 a42 a43"},
		"there is no figure": {Space{}, ""},
	} {
		must.Equal(t, name, dropped(t, Bounds{Share: 10, Yields: true}, test.space, "a40 a41 a42 a43"), test.dropped)
	}
	must.Equal(t, "what does not yield", dropped(t, Bounds{Share: 10}, mib(10_000, 0), "a40 a41"), "")
}

func TestALogCrowdsOnlyADiskThatCouldNotTakeAnother(t *testing.T) {
	for _, test := range []struct {
		freeMiB, logMiB int64
		crowded         bool
	}{{2000, 5000, false}, {900, 2, false}, {900, 850, true}, {90, 1, true}} {
		space := Space{Total: Size{Bytes: 1 << 40}, Free: Size{Bytes: test.freeMiB << 20}}
		must.Equal(t, fmt.Sprint(test), space.Crowded(test.logMiB<<20), test.crowded)
	}
	must.Equal(t, "a disk without figures", Space{}.Crowded(1), false)
}

func TestASweepSparesWhatIsInUseYoungOrStillNeeded(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{"used": time.Hour, "young": time.Second, "needed": time.Hour, "old": time.Hour} {
		must.Succeed(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		must.Succeed(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
	}
	sweeper := Sweeper{
		Dir: dir, Bounds: Bounds{Age: time.Nanosecond}, Grace: 30 * time.Minute, Remove: os.RemoveAll,
		InUse: func(name string) bool { return name == "used" }, MayGo: func(name string) bool { return name != "needed" },
	}
	must.Succeed(t, sweeper.Sweep(t.Context()))
	t.Chdir(dir)
	must.Equal(t, "what is left", must.Get(filepath.Glob("*"))(t), []string{"needed", "used", "young"})
}

func TestASpareReplacesAFileAndKeepsNothingOfIt(t *testing.T) {
	dir := t.TempDir()
	path, spares := filepath.Join(dir, "record"), Spares{Dir: filepath.Join(dir, "spares"), Count: 1, Bytes: 8 << 10}
	must.Succeed(t, spares.WriteFile(path, []byte("hunter2")))
	must.Succeed(t, spares.swapIn(path, []byte("second")))
	must.Equal(t, "the file", string(must.Get(os.ReadFile(path))(t)), "second")
	left, _ := os.ReadFile(spares.path(0)) // Only Linux has a spare again.
	must.Equal(t, "what the spare holds", strings.Trim(string(left), "\x00"), "")
}
