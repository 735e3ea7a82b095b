package standby

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxJournalBytes is many times what the largest libraries make.
	maxJournalBytes = 4 << 20
	localRank       = "LOCAL_RANK"
	taskLocalRank   = "HEDDLE_LOCAL_RANK"
)

// program is how a Python was started.
type program struct {
	Executable string
	Args       []string
	// Head counts the Args up to the script, module or command.
	Head int
	Dir  string
	Env  map[string]string
}

// readProgram describes a Python that is still in its hook.
func readProgram(pid int, executable, head string) (program, error) {
	p := program{Executable: executable, Env: map[string]string{}}
	line, err := os.ReadFile(procPath(pid, "cmdline"))
	if err != nil {
		return p, err
	}
	p.Args = strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	p.Head, err = strconv.Atoi(head)
	if err != nil || p.Head < 2 || p.Head > len(p.Args) {
		return p, fmt.Errorf("no script is at word %s of the command line", head)
	}
	environment, err := os.ReadFile(procPath(pid, "environ"))
	if err != nil {
		return p, err
	}
	for entry := range strings.SplitSeq(string(environment), "\x00") {
		if name, value, valid := strings.Cut(entry, "="); valid {
			p.Env[name] = value
		}
	}
	p.Dir, err = os.Readlink(procPath(pid, "cwd"))
	return p, err
}

// succeeds reports whether p, in a later run, plays the part that other did.
func (p program) succeeds(other program) bool {
	return p.Executable == other.Executable && p.Dir == other.Dir && slices.Equal(p.Args[:p.Head], other.Args[:other.Head]) &&
		p.Env[localRank] == other.Env[localRank] && p.Env[taskLocalRank] == other.Env[taskLocalRank]
}

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

// lessons are what earlier standbys have found out.
type lessons struct {
	// LeftOut are the modules that are not preloaded, and Why explains the first of them.
	LeftOut []string
	Why     string
	// Changing are the variables that have differed between runs.
	Changing []string
}

func (l *lessons) leaveOut(modules []string, reason string) {
	l.LeftOut = slices.Concat(l.LeftOut, modules)
	if l.Why == "" && len(modules) > 0 {
		l.Why = modules[0] + " is not preloaded: " + reason
	}
}

// slot is the part that one Python plays in each run.
type slot struct {
	program
	lessons
	// journal is in memory only, since a script may set a variable to a secret.
	journal *os.File
	// size is the journal's when it was last looked at, and grewAt is when that changed.
	size   int64
	grewAt time.Time

	// owner is the process that plays the part in the present run, or 0, and warm says that it was a standby.
	owner int
	warm  bool
	// isOffered holds from the owner's call until it is known who runs the script.
	isOffered bool
	// borrowed says that all this is from another container's recipe.
	borrowed bool

	standby *interpreter
	// footprint is the memory of its largest standby so far.
	footprint usage
	// obstacle is why it has no standby. Another is tried at retryAt, unless that is zero.
	obstacle string
	retryAt  time.Time
	// hasNothingToDo says that the obstacle lasts only until the journal grows.
	hasNothingToDo bool
	// lastLoss is why the last standby was replaced.
	lastLoss string
	// losses counts the standbys that have ended unused since the journal began.
	losses int
}

func newSlot(p program) (*slot, error) {
	journal, err := newMemoryFile("journal")
	if err != nil {
		return nil, err
	}
	return &slot{program: p, journal: journal}, nil
}

func newMemoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate("heddle-"+name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a %s in memory: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// journalPath is how the task's processes open the journal.
func (s *slot) journalPath() string { return procPath(os.Getpid(), fmt.Sprint("fd/", s.journal.Fd())) }

func (s *slot) readJournal() []byte {
	text, _ := io.ReadAll(io.NewSectionReader(s.journal, 0, s.size)) // It is in memory.
	return text
}

// importsPackages reports whether a standby would have anything to do.
func (s *slot) importsPackages() bool {
	return bytes.Contains(s.readJournal(), []byte("\n('package',"))
}

// spawns reports whether the script has multiprocessing start new interpreters, as mp.spawn does for its ranks.
func (s *slot) spawns() bool {
	return bytes.Contains(s.readJournal(), []byte("'multiprocessing.popen_spawn_posix'"))
}

// begin gives the part to a process, which goes on with the journal from a position.
func (s *slot) begin(p program, owner int, position int64) {
	if s.borrowed {
		s.lessons = lessons{} // Some held only for a standby that did not know its rank.
	}
	s.program = p
	s.owner = owner
	s.warm = position > 0
	s.isOffered = false
	s.borrowed = false
	s.obstacle = ""
	s.hasNothingToDo = false
	s.lastLoss = ""
	s.losses = 0
	_ = s.journal.Truncate(position) // It is in memory.
	s.size = position
	s.grewAt = time.Now()
}

// look notes the journal's growth, and reports whether there was any.
func (s *slot) look(now time.Time) bool {
	info, err := s.journal.Stat()
	if err != nil || info.Size() == s.size || info.Size() > maxJournalBytes {
		return false
	}
	s.size = info.Size()
	s.grewAt = now
	return true
}

func (s *slot) isReady() bool {
	return s.standby != nil && s.standby.position >= s.size && s.standby.packages > 0
}

func (s *slot) dismiss() {
	if s.standby != nil {
		s.standby.kill()
		s.standby = nil
	}
}

func (s *slot) close() {
	s.dismiss()
	s.journal.Close()
}

func listOf(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
