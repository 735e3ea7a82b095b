package mirror

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/outputs"
)

const (
	// maxWatches leaves the account's other programs their share of the kernel's limit.
	maxWatches = 2048
	// maxFolderEvents bounds what is remembered between two commits.
	maxFolderEvents = 10_000
	// readPause lets the kernel merge the events of a file that is written in small pieces.
	readPause = 2 * time.Millisecond

	watchedEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_CLOSE_WRITE |
		unix.IN_ATTRIB | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK
)

// watcher follows a folder through inotify. It says when to scan, and what no scan can see:
// folders that came and went, and files whose writer was killed. Where the kernel refuses
// it, scans alone still save all that is there.
type watcher struct {
	dir       string
	openFiles func() openFiles
	// changed has a value when the folder may have changed.
	changed chan struct{}
	events  *os.File

	mu     sync.Mutex
	fd     int
	buffer []byte
	// names are the watched folders. count numbers the events.
	names map[int32]string
	count int
	// leaving is the last event, if it moved something away. Its other half comes next.
	leaving moveEvent
	folders []folderEvent
	// renamedTo are the folders that have got their name by a rename.
	renamedTo  map[string]bool
	hasRenames bool
	writes
}

type moveEvent struct {
	cookie uint32
	name   string
}

func watch(dir string, openFiles func() openFiles, log logrus.FieldLogger) *watcher {
	w := &watcher{
		dir: dir, openFiles: openFiles, changed: make(chan struct{}, 1), buffer: make([]byte, 4096),
		names: map[int32]string{}, renamedTo: map[string]bool{},
		writes: writes{writing: map[string]*write{}, finished: map[string][]int{}, lastClosed: map[string]*write{}},
	}
	var err error
	w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		log.WithError(err).Warn("Cannot watch the output folder; raise fs.inotify.max_user_instances")
		return w
	}
	w.events = os.NewFile(uintptr(w.fd), "inotify")
	w.addFolder(".", false)
	go w.listen()
	return w
}

func (w *watcher) listen() {
	raw, err := w.events.SyscallConn()
	for err == nil {
		err = raw.Read(func(uintptr) bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.drain()
		})
		time.Sleep(readPause)
	}
}

// close does not wait for the kernel, which takes many milliseconds over it.
func (w *watcher) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd >= 0 {
		w.fd = -1
		go w.events.Close()
	}
}

// addFolder watches a folder and those in it. Files in a new one may have been written already.
func (w *watcher) addFolder(name string, isNew bool) {
	var open openFiles
	_ = filepath.WalkDir(filepath.Join(w.dir, name), func(local string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(w.dir, local) // It is under w.dir.
		switch {
		case err != nil:
		case entry.IsDir() && len(w.names) >= maxWatches:
			return fs.SkipAll
		case entry.IsDir():
			if descriptor, err := unix.InotifyAddWatch(w.fd, local, watchedEvents); err == nil {
				w.names[int32(descriptor)] = name
			}
		case isNew:
			if open == nil {
				open = w.openFiles()
			}
			info, err := entry.Info()
			w.noteWrite(name, err == nil && info.Size() > 0)
			if _, isOpen := open[name]; !isOpen {
				w.noteClose(name)
			}
		}
		return nil
	})
}

// drain takes the events that are waiting, and reports whether there were any.
func (w *watcher) drain() (found bool) {
	for w.fd >= 0 {
		n, _ := unix.Read(w.fd, w.buffer)
		if n <= 0 {
			break
		}
		found = true
		for rest := w.buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			header, _ := binary.Decode(rest, binary.NativeEndian, &event) // The kernel returns whole events.
			name := bytes.TrimRight(rest[header:][:event.Len], "\x00")
			w.note(event, string(name))
			rest = rest[header+int(event.Len):]
		}
		if n < len(w.buffer)/2 {
			break
		}
	}
	if found {
		pace.Nudge(w.changed)
	}
	return found
}

func (w *watcher) note(event unix.InotifyEvent, base string) {
	dir, watched := w.names[event.Wd]
	if event.Mask&unix.IN_IGNORED != 0 {
		delete(w.names, event.Wd)
	}
	if event.Mask&unix.IN_Q_OVERFLOW != 0 {
		// Half of a story could remove another task's files, or call a whole file cut off.
		w.folders = nil
		clear(w.writing)
		w.addFolder(".", false)
	}
	if !watched || base == "" {
		return
	}
	w.count++
	name, isFolder := path.Join(dir, base), event.Mask&unix.IN_ISDIR != 0
	switch {
	case event.Mask&unix.IN_MOVED_FROM != 0:
		w.leaving = moveEvent{event.Cookie, name}
	case event.Mask&unix.IN_MOVED_TO != 0 && event.Cookie == w.leaving.cookie:
		w.noteRename(w.leaving.name, name, isFolder)
	case isFolder && event.Mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		w.addFolder(name, true)
	case isFolder && event.Mask&unix.IN_DELETE != 0:
		w.noteFolder(folderEvent{from: name, at: time.Now()})
	case event.Mask&unix.IN_DELETE != 0:
		delete(w.writing, name)
		delete(w.lastClosed, name)
	case event.Mask&(unix.IN_CREATE|unix.IN_MODIFY) != 0:
		w.noteWrite(name, event.Mask&unix.IN_MODIFY != 0)
	case event.Mask&unix.IN_CLOSE_WRITE != 0:
		w.noteClose(name)
	}
}

func (w *watcher) noteRename(from, to string, isFolder bool) {
	w.renameWrites(from, to)
	if !isFolder {
		return
	}
	for descriptor, name := range w.names {
		if outputs.Within(name, from) {
			w.names[descriptor] = to + name[len(from):]
		}
	}
	w.addFolder(to, false)
	// The event may be read late, but the folder has the time of its renaming.
	at := time.Now()
	var stat unix.Stat_t
	if unix.Lstat(filepath.Join(w.dir, to), &stat) == nil {
		at = time.Unix(stat.Ctim.Unix())
	}
	w.noteFolder(folderEvent{from: from, to: to, at: at})
	w.renamedTo[to] = true
	w.hasRenames = true
}

func (w *watcher) noteFolder(event folderEvent) {
	event.number = w.count
	event.wasRenamed = w.renamedTo[event.from]
	delete(w.renamedTo, event.from)
	for i := len(w.folders) - 1; i >= 0 && w.folders[i].at.After(event.at); i-- {
		w.folders[i].at = event.at // It was read late.
	}
	if len(w.folders) < maxFolderEvents {
		w.folders = append(w.folders, event)
	}
}

func (w *watcher) hasRenamed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hasRenames
}

// catchUp returns the number of the last event, and the folder events that are not yet committed.
func (w *watcher) catchUp() (count int, folders []folderEvent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	if len(w.names) == 0 && w.fd >= 0 { // The command has removed the folder itself.
		w.addFolder(".", true)
	}
	return w.count, slices.Clone(w.folders)
}

// forget drops what a commit has covered.
func (w *watcher) forget(count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.folders = slices.DeleteFunc(w.folders, func(event folderEvent) bool { return event.number <= count })
	w.forgetWrites(count)
}
