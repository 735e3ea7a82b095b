package accounts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// commonRoot has the users' folders of the servers whose data folders are in a closed place.
// Outputs must outlast a reboot, which rules out /tmp and /run.
const commonRoot = "/var/lib/heddle-users"

// chooseFolder prefers the data folder's neighbour, since the admin has chosen that disk for
// what jobs write. A folder that is in use comes first, as running tasks know only that one.
func chooseFolder(config Config) (string, error) {
	if config.Dir != "" {
		return checkFolder(config.Dir)
	}
	data, err := filepath.EvalSymlinks(config.DataDir)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(data))
	common, commonErr := checkFolder(filepath.Join(commonRoot, fmt.Sprintf("%x", digest[:8])))
	neighbour, err := checkFolder(data + "-users")
	if err != nil || commonErr == nil && isClaimed(common) {
		return common, commonErr
	}
	return neighbour, nil
}

// checkFolder returns a path without links, if all users can reach it and only root can
// change where it leads. The folder need not exist.
func checkFolder(dir string) (string, error) {
	nearest, rest := filepath.Clean(dir), ""
	for !exists(nearest) {
		rest = filepath.Join(filepath.Base(nearest), rest)
		nearest = filepath.Dir(nearest)
	}
	resolved, err := filepath.EvalSymlinks(nearest)
	if err != nil {
		return "", err
	}
	dir = filepath.Join(resolved, rest)
	if strings.Contains(dir, ",") {
		return "", fmt.Errorf("%s has a comma in its path, which LOG_DIRS cannot carry", dir)
	}
	// A link that a user has made could lead to any of root's folders.
	if link, err := os.Lstat(nearest); err != nil || Owner(link) != 0 {
		return "", fmt.Errorf("%s does not belong to root", nearest)
	}
	for path := resolved; path != "/"; path = filepath.Dir(path) {
		if err := checkPassage(path, path != dir); err != nil {
			return "", err
		}
	}
	if err := unix.Access(resolved, unix.W_OK); err != nil {
		return "", fmt.Errorf("%s: %w", resolved, err)
	}
	return dir, nil
}

// checkPassage accepts a parent such as /tmp, where users can add names but not move root's.
func checkPassage(path string, isParent bool) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder", path)
	case Owner(info) != 0:
		return fmt.Errorf("%s does not belong to root", path)
	case info.Mode()&0o011 != 0o011:
		return fmt.Errorf("other users cannot enter %s", path)
	case info.Mode()&0o022 != 0 && (!isParent || info.Mode()&fs.ModeSticky == 0):
		return fmt.Errorf("other users can change %s", path)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
