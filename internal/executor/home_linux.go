package executor

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// isHome reports whether a folder can serve as HOME. YARN sets HOME to /home, which does not
// count even where root may write there.
func isHome(dir string) bool {
	return filepath.IsAbs(dir) && filepath.Clean(dir) != "/home" && unix.Access(dir, unix.W_OK|unix.X_OK) == nil
}

// home is the account's home if the task runs under its user's own account. Many clusters run
// all tasks as yarn, in whose home users would share tokens and caches; there each container
// gets a home of its own.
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
