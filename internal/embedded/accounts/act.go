package accounts

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Owner returns the uid that owns a file.
func Owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// Credential is that of the account's processes.
func (a Account) Credential() *syscall.Credential {
	credential := &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID)}
	for _, group := range a.Groups {
		credential.Groups = append(credential.Groups, uint32(group))
	}
	return credential
}

// GiveFolder makes a folder that only the account can enter. It may be repeated.
func (a Account) GiveFolder(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil && !os.IsExist(err) {
		return err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Stat()
	switch {
	case err != nil || Owner(info) == a.UID:
		return err
	case Owner(info) != os.Geteuid():
		return fmt.Errorf("%w: %s belongs to another user than %s", fs.ErrPermission, path, a.Name)
	}
	return dir.Chown(a.UID, a.GID)
}

// MakePassage makes folders, whatever the umask, that everybody can pass through and only the
// server's user can list or change. It leaves alone those that exist.
func MakePassage(path string) error {
	passages.Lock()
	defer passages.Unlock()
	return makePassage(path)
}

// passages keeps a caller from finding a folder that has yet to get its mode.
var passages sync.Mutex

func makePassage(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := makePassage(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, passageMode); err != nil && !os.IsExist(err) {
		return err
	}
	return os.Chmod(path, passageMode)
}

const passageMode = 0o711
