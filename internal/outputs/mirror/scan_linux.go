package mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/outputs"
)

const (
	// maxEntries bounds the memory that a folder's listing takes.
	maxEntries = 500_000
	// maxUnfinishedBytes is the largest file that is sent only to be set aside, while the task runs.
	maxUnfinishedBytes = 64 << 20
	// A file that only grows is sent whole each time. So it asks for a commit after logPeriod,
	// and one more second for each logBytesPerSecond. A small one also goes with other files.
	logPeriod         = 10 * time.Second
	logBytesPerSecond = 1 << 20
	smallLogBytes     = 16 << 20
	// maxBusy is how long a file that is being written anew may hold up all others.
	maxBusy = time.Minute
)

// file is an entry of the folder, as a scan found it.
type file struct {
	outputs.Entry
	identity
	// local is its path, unless that is its name in the folder.
	local string
	// growing files are saved as far as they have come: logs, and those that are still open.
	growing bool
	// rewritten is outputs.Put.Rewritten.
	rewritten bool
	// withheld marks a committed file that is missing here through no wish of the task's.
	withheld bool
}

// identity tells apart what an Entry does not: a file that was replaced within a millisecond.
type identity struct {
	inode    uint64
	modified int64
}

func (f file) same(other file) bool { return f.Entry == other.Entry && f.identity == other.identity }

// snapshot is how the folder differs from what was committed.
type snapshot struct {
	changed map[string]file
	removed map[string]bool
	folders []folderEvent
	// reused are those of the folders' old names that are in use again.
	reused map[string]bool
	// due says that some change should not wait for others.
	due bool
	// busy says that a file is being written anew, whose last whole version was never saved.
	// Files that came after that version must not be saved without it.
	busy bool
	// churning says that such a file is rewritten again and again. No look may find it whole, and only a pause will.
	churning bool
	// dropped counts the changes that are set aside because the gang is torn.
	dropped int
	// events is the watcher's count when the scan began.
	events int
}

func (s *snapshot) needsSaving() bool { return s.due || s.churning || len(s.folders) > 0 }

// agreesWith reports whether nothing has changed since an earlier scan, but growing files.
func (s *snapshot) agreesWith(earlier *snapshot) bool {
	covers := func(a, b *snapshot) bool {
		for name, f := range a.changed {
			if !f.growing && !f.same(b.changed[name]) {
				return false
			}
		}
		for name := range a.removed {
			if !b.removed[name] && !outputs.IsAside(name) {
				return false
			}
		}
		return true
	}
	return !s.busy && !earlier.busy && covers(s, earlier) && covers(earlier, s) && slices.Equal(s.folders, earlier.folders)
}

func (m *Mirror) local(name string) string { return filepath.Join(m.Dir, name) }

func (m *Mirror) scratch(kind, name string) string { return filepath.Join(m.Scratch, kind, name) }

func (m *Mirror) unfinishedName(name string) string {
	return path.Join(outputs.UnfinishedDir, m.Task, name)
}

// scanner is one scan.
type scanner struct {
	*Mirror
	snapshot
	// present are the committed names that are not to be removed.
	present map[string]bool
	// open is read once a changed file is found.
	open openFiles
}

func (m *Mirror) scan() (*snapshot, error) {
	s := scanner{Mirror: m, present: map[string]bool{}}
	s.changed = map[string]file{}
	s.removed = map[string]bool{}
	s.reused = map[string]bool{}
	s.events, s.folders = m.watcher.catchUp()
	if err := m.walk(s.compare); err != nil {
		return nil, fmt.Errorf("read the output folder: %w", err)
	}
	if err := m.checkNotLost(); err != nil {
		return nil, err
	}
	for name, local := range m.aside {
		f, err := describe(name, local)
		if err == nil && f.Mode.IsRegular() {
			f.local = local
			s.add(f)
		}
	}
	for name, old := range m.committed {
		switch {
		case s.present[name] || old.withheld || outputs.Within(name, outputs.WorkDir):
		case outputs.IsAside(name):
			s.replaceUnfinished(old)
		case m.torn:
			s.dropped++
		default:
			s.removed[name] = true
			s.due = true
		}
	}
	s.chooseFolders()
	s.noteBusy()
	return &s.snapshot, nil
}

// checkNotLost keeps a node's loss of the folder from being taken for a deletion. The command
// knows only its own folder, so whoever has removed the one beside it was not the command.
func (m *Mirror) checkNotLost() error {
	if _, err := os.Stat(m.Scratch); err != nil {
		return fmt.Errorf("the node has lost the output folder: %w", err)
	}
	return nil
}

// replaceUnfinished removes a file that was set aside, once a whole one has its name and is no
// smaller. One that was only open goes in any case, since it has been closed or removed.
func (s *scanner) replaceUnfinished(old file) {
	whole, saved := s.changed[strings.TrimPrefix(old.Name, s.unfinishedName("")+"/")]
	if old.growing || saved && whole.Size >= old.Size {
		s.removed[old.Name] = true
	}
}

func (s *scanner) noteBusy() {
	if s.busy && s.busySince.IsZero() {
		s.busySince = time.Now()
	}
	s.busy = s.busy && time.Since(s.busySince) < maxBusy
}

func (s *scanner) compare(f file) {
	s.present[f.Name] = true
	if f.same(s.committed[f.Name]) {
		s.keepFromMoving(f)
		return
	}
	f.rewritten = s.watcher.wasRewritten(f.Name)
	if s.open == nil && f.Mode.IsRegular() && !s.ended && !isLog(f.Name) {
		s.open = s.openFiles()
	}
	held, open := s.open[f.Name]
	switch {
	case held.unfinished && !s.watcher.seemsDone(f.Name) || !s.ended && s.watcher.isBroken(f.Name):
		s.busy = s.busy || s.watcher.wasFinished(f.Name) || s.settings.Gang && s.watcher.mayBeWhole(f.Name)
		s.churning = s.churning || s.watcher.isChurning(f.Name)
		f.growing = true
		s.setAside(f)
		return
	case f.Mode.IsRegular() && (open && !held.unfinished || isLog(f.Name)):
		f.growing = true
	case s.torn:
		s.dropped++
		s.setAside(f)
		return
	}
	s.add(f)
}

func (s *scanner) setAside(f file) {
	if !f.Mode.IsRegular() || f.Size == 0 || f.Size > maxUnfinishedBytes && !s.ended {
		return
	}
	f.local = s.local(f.Name)
	f.Name = s.unfinishedName(f.Name)
	s.add(f)
}

func (s *scanner) add(f file) {
	s.present[f.Name] = true
	if f.same(s.committed[f.Name]) {
		return
	}
	wait := logPeriod + time.Duration(f.Size/logBytesPerSecond)*time.Second
	due := !f.growing || s.ended || time.Since(s.savedAt) > wait
	if due || f.Size <= smallLogBytes && !outputs.IsAside(f.Name) {
		s.changed[f.Name] = f
	}
	s.due = s.due || due
}

// walk visits all that the folder holds. What vanishes meanwhile is left out.
func (m *Mirror) walk(visit func(file)) error {
	count := 0
	return filepath.WalkDir(m.Dir, func(local string, _ fs.DirEntry, err error) error {
		name, inside := strings.CutPrefix(local, m.Dir+"/")
		var f file
		if err == nil && inside {
			f, err = describe(name, local)
		}
		count++
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, errSpecial):
			return nil
		case err != nil || !inside:
			return err
		case count > maxEntries:
			return fmt.Errorf("it holds over %d files and folders, which is the limit; pack them into archives", maxEntries)
		case name == outputs.PrivateDir && f.Mode.IsDir():
			return fs.SkipDir
		case name != outputs.PrivateDir:
			f.Target = m.portable(f)
			visit(f)
		}
		return nil
	})
}

// portable makes a link into the folder relative, since the next run's folder is elsewhere.
func (m *Mirror) portable(f file) string {
	if !outputs.Within(f.Target, m.Dir) {
		return f.Target
	}
	relative, _ := filepath.Rel(filepath.Dir(m.local(f.Name)), f.Target) // Both are absolute.
	return relative
}

var errSpecial = errors.New("it is a pipe, socket or device")

func describe(name, local string) (file, error) {
	info, err := os.Lstat(local)
	if err != nil {
		return file{}, err
	}
	entry, ok := outputs.Describe(name, info)
	if !ok {
		return file{}, errSpecial
	}
	f := file{Entry: entry}
	if entry.Mode.IsRegular() {
		f.identity = identityOf(info)
	} else if entry.Mode == fs.ModeSymlink {
		f.Target, err = os.Readlink(local)
	}
	return f, err
}

func identityOf(info fs.FileInfo) identity {
	return identity{inode: info.Sys().(*syscall.Stat_t).Ino, modified: info.ModTime().UnixNano()}
}

func move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.Rename(from, to)
}
