package mirror

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"maps"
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
	// A file that has been open for heldAfter counts as cut off if it was closed less than
	// deathWindow before a signal ended the command. The kernel does not tell a close by the
	// program from one by its death, and a shorter write is most likely the program's last act.
	heldAfter   = 100 * time.Millisecond
	deathWindow = 20 * time.Millisecond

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
	// writing are the files that have been written and not closed. finished are those that
	// have been closed, by the event's number.
	writing  map[string]*write
	finished map[string]int
	// lastClosed are the held files that were closed after any other file was begun or named.
	lastClosed map[string]closing
	checking   bool
	// killed are the files that were open when the command ended.
	killed []string
}

type moveEvent struct {
	cookie uint32
	name   string
}

// folderEvent is an outputs.FolderChange by this machine's clock.
type folderEvent struct {
	from, to string
	at       time.Time
	number   int
}

type write struct {
	began time.Time
	// checked is set after heldAfter, and held if the file was then open and was no log.
	checked, held bool
}

type closing struct {
	began, at time.Time
	// finished is the file's entry in watcher.finished before this close.
	finished int
}

func watch(dir string, openFiles func() openFiles, log logrus.FieldLogger) *watcher {
	w := &watcher{
		dir: dir, openFiles: openFiles, changed: make(chan struct{}, 1), buffer: make([]byte, 4096),
		names: map[int32]string{}, writing: map[string]*write{}, finished: map[string]int{}, lastClosed: map[string]closing{},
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

// addFolder watches a folder and those in it. Files in a new one may be open already.
func (w *watcher) addFolder(name string, isNew bool) {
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
			w.noteWrite(name)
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
		w.noteFolder(name, "")
	case event.Mask&unix.IN_DELETE != 0:
		delete(w.writing, name)
		delete(w.finished, name)
	case event.Mask&(unix.IN_CREATE|unix.IN_MODIFY) != 0:
		w.noteWrite(name)
	case event.Mask&unix.IN_CLOSE_WRITE != 0:
		w.noteClose(name)
	}
}

func (w *watcher) noteRename(from, to string, isFolder bool) {
	clear(w.lastClosed)
	for name, open := range maps.Clone(w.writing) {
		if outputs.Within(name, from) {
			delete(w.writing, name)
			w.writing[to+name[len(from):]] = open
		}
	}
	delete(w.finished, from)
	if !isFolder {
		return
	}
	for descriptor, name := range w.names {
		if outputs.Within(name, from) {
			w.names[descriptor] = to + name[len(from):]
		}
	}
	w.addFolder(to, false)
	w.noteFolder(from, to)
}

// noteFolder keeps only the last event of a name, since other tasks have only their last
// files under it.
func (w *watcher) noteFolder(from, to string) {
	w.folders = slices.DeleteFunc(w.folders, func(event folderEvent) bool {
		return event.from == from || to == "" && event.to == "" && outputs.Within(event.from, from)
	})
	if len(w.folders) < maxFolderEvents {
		w.folders = append(w.folders, folderEvent{from: from, to: to, at: time.Now(), number: w.count})
	}
}

func (w *watcher) noteWrite(name string) {
	if w.writing[name] != nil || isLog(name) {
		return
	}
	clear(w.lastClosed)
	w.writing[name] = &write{began: time.Now()}
	w.checkSoon()
}

func (w *watcher) noteClose(name string) {
	if open := w.writing[name]; open != nil && open.held {
		w.lastClosed[name] = closing{open.began, time.Now(), w.finished[name]}
	}
	delete(w.writing, name)
	// An empty file is most likely one that was made ready for its writer.
	if info, err := os.Lstat(filepath.Join(w.dir, name)); err == nil && info.Size() > 0 {
		w.finished[name] = w.count
	}
}

func (w *watcher) checkSoon() {
	if !w.checking {
		w.checking = true
		time.AfterFunc(heldAfter, w.checkWrites)
	}
}

// checkWrites finds out which of the files that are not yet closed are held open.
func (w *watcher) checkWrites() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	w.checking = false
	var writers openFiles
	for name, open := range w.writing {
		switch {
		case open.checked || w.fd < 0:
		case time.Since(open.began) < heldAfter*9/10:
			w.checkSoon()
		default:
			if writers == nil {
				writers = w.openFiles()
			}
			unfinished, isOpen := writers[name]
			open.checked = true
			open.held = unfinished
			if !isOpen {
				delete(w.writing, name)
			}
		}
	}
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
	maps.DeleteFunc(w.finished, func(_ string, number int) bool { return number <= count })
}

// wasFinished reports whether a file has had a whole version since the last commit.
func (w *watcher) wasFinished(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.finished[name] != 0
}

// markOpenFiles notes the files that the command's leftover processes are writing.
func (w *watcher) markOpenFiles() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	if len(w.writing) == 0 {
		return
	}
	writers := w.openFiles()
	for name := range w.writing {
		if writers[name] {
			w.writing[name].held = true
			w.killed = append(w.killed, name)
		}
	}
}

// cutOff returns the files that were closed only by their writer's death.
func (w *watcher) cutOff(end End) (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	for name, closed := range w.lastClosed {
		handled := !end.WarnedAt.IsZero() && closed.began.After(end.WarnedAt)
		killed := !end.KilledAt.IsZero() && closed.at.After(end.KilledAt.Add(-deathWindow)) && !handled
		if (killed || slices.Contains(w.killed, name)) && !isDatabase(name) {
			w.finished[name] = closed.finished
			names = append(names, name)
		}
	}
	return names
}
