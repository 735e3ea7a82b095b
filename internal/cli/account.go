package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/protocol"
)

// A personal token's tasks run as its Unix user. That is mostly who runs the command too, but
// an admin or a script may hold the token, and under --shared-account they run as the server's user.

const (
	mayRead  os.FileMode = 0o4
	mayWrite os.FileMode = 0o2
	mayEnter os.FileMode = 0o1
)

// folderVariables name folders of the caller's, with the right that a program needs there.
// Without one, programs fall back on a folder of their own user's.
var folderVariables = map[string]os.FileMode{
	"TMPDIR": mayWrite, "TMP": mayWrite, "TEMP": mayWrite,
	"XDG_RUNTIME_DIR": mayWrite, "XDG_CACHE_HOME": mayWrite, "XDG_DATA_HOME": mayWrite, "XDG_STATE_HOME": mayWrite,
	"XDG_CONFIG_HOME": mayEnter, "VIRTUAL_ENV": mayEnter, "CONDA_PREFIX": mayEnter,
}

// environForTasks is the caller's environment, with the identity that its tasks will have.
func (s *session) environForTasks() []string {
	environ, account := s.withoutClosedFolders(os.Environ()), s.info.Embedded.Account
	if account == nil || account.Shared {
		return environ
	}
	environ = append(environ, "USER="+s.info.User, "LOGNAME="+s.info.User, fmt.Sprintf("%s=%03o", protocol.UmaskVariable, ownUmask()))
	if account.UID != os.Getuid() || os.Getenv("HOME") == "" {
		environ = append(environ, "HOME="+account.Home)
	}
	return environ
}

func (s *session) withoutClosedFolders(environ []string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		name, dir, _ := strings.Cut(entry, "=")
		right, listed := folderVariables[name]
		if !listed || !exists(dir) || s.tasksMay(right, dir) {
			return false
		}
		s.app.console.say("The job does not inherit %s, since its tasks run as %s, who cannot use %s.", name, s.tasksUser(), printable(dir))
		return true
	})
}

// ownUmask can be read only by setting it, so the value in between is the strictest.
func ownUmask() int {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	return umask
}

func (s *session) tasksUser() string {
	if s.info.Embedded.Account.Shared {
		return "the server's user"
	}
	return s.info.User
}

// runsInPlace reports whether a command on this machine should run in the caller's folder,
// and says why if it should not.
func (s *session) runsInPlace(here string) bool {
	say := func(problem, outcome string) {
		s.app.console.say("Tasks run as %s, who cannot %s %s, so %s.", s.tasksUser(), problem, printable(here), outcome)
	}
	const shipped = "the command runs in a copy, and what it writes there is kept with its outputs"
	readable := s.tasksMay(mayRead|mayEnter, here)
	switch {
	case !readable && isTooBroadToShip(here):
		say("read", "the command runs in an empty folder")
	case !readable:
		say("read", shipped)
	case s.tasksMay(mayWrite, here):
		return true
	case s.info.Embedded.Account.Shared || isTooBroadToShip(here):
		say("write in", "results must go to $HEDDLE_OUTPUT_DIR")
		return true
	default:
		say("write in", shipped)
	}
	return false
}

// tasksMay reports whether tasks on this machine have rights to a path that the caller uses. It goes
// by modes alone, so where only an ACL lets them in, the answer is no.
func (s *session) tasksMay(rights os.FileMode, path string) bool {
	account := s.info.Embedded.Account
	if account == nil || account.UID == os.Getuid() || account.UID == 0 {
		return true
	}
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || !permits(path, account, rights) {
		return false
	}
	for ; path != "/"; path = filepath.Dir(path) {
		if !permits(filepath.Dir(path), account, mayEnter) {
			return false
		}
	}
	return true
}

func permits(path string, account *client.UnixAccount, rights os.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	switch owner := info.Sys().(*syscall.Stat_t); {
	case int(owner.Uid) == account.UID:
		rights <<= 6
	case slices.Contains(account.Groups, int(owner.Gid)):
		rights <<= 3
	}
	return info.Mode()&rights == rights
}
