package cli

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/heddle/heddle/client"
)

// A personal token's tasks run as its Unix user. That is mostly who runs the command too, but
// an admin or a script may hold the token.

// environForTasks is the caller's environment, with the identity that its tasks will have.
func (s *session) environForTasks() []string {
	environ, account := os.Environ(), s.info.Embedded.Account
	if account == nil {
		return environ
	}
	environ = append(environ, "USER="+s.info.User, "LOGNAME="+s.info.User)
	if account.UID != os.Getuid() || os.Getenv("HOME") == "" {
		environ = append(environ, "HOME="+account.Home)
	}
	return environ
}

// tasksCanRead reports whether the caller's tasks can use a path where it lies. It goes by modes
// alone, so where only an ACL lets them in, the path is shipped.
func (s *session) tasksCanRead(path string) bool {
	if !s.sharesMachine() {
		return false
	}
	account := s.info.Embedded.Account
	if account == nil || account.UID == os.Getuid() {
		return true
	}
	const read, enter = 0o4, 0o1
	path, err := filepath.EvalSymlinks(path)
	if err != nil || !permits(path, account, read) {
		return false
	}
	for ; path != "/"; path = filepath.Dir(path) {
		if !permits(filepath.Dir(path), account, enter) {
			return false
		}
	}
	return true
}

func permits(path string, account *client.UnixAccount, right os.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	switch owner := info.Sys().(*syscall.Stat_t); {
	case int(owner.Uid) == account.UID:
		right <<= 6
	case slices.Contains(account.Groups, int(owner.Gid)):
		right <<= 3
	}
	return info.Mode()&right != 0
}
