package executor

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// isHome reports whether libraries can keep their caches in a folder. YARN sets
// HOME to the parent of all homes, which is none even if root may write there.
func isHome(dir string) bool {
	return filepath.IsAbs(dir) && filepath.Clean(dir) != "/home" && unix.Access(dir, unix.W_OK|unix.X_OK) == nil
}

// home is the user's own if the task runs under that account. Often all users'
// tasks run as yarn, and in that account's home they would share their tokens and
// caches. Then each container has a home of its own.
func (c *container) home(jobUser string) (string, error) {
	account, err := user.LookupId(fmt.Sprint(os.Getuid()))
	if err == nil && account.Username == jobUser && isHome(account.HomeDir) {
		return account.HomeDir, nil
	}
	dir := c.private("home")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("create a home folder: %w", err)
	}
	return dir, nil
}
