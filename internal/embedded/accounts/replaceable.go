package accounts

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// checkServersFolders refuses a data or blob folder that a user could replace or fill. The server
// opens both by their paths, as root, and runs programs from them.
func checkServersFolders(config Config) Refusal {
	for _, folder := range []struct{ name, flag, path string }{
		{"data folder", "--data-dir", config.DataDir}, {"blob folder", "--blob-dir", config.BlobDir},
	} {
		if folder.path == "" {
			continue
		}
		path, err := filepath.Abs(folder.path)
		if err == nil {
			err = checkOnlyRoots(path, false)
		}
		if err != nil {
			return Refusal{
				Reason: fmt.Sprintf("a user could replace the server's %s: %v", folder.name, err),
				Remedy: fmt.Sprintf("restart it with a %s that only root can change, as well as the folders above it", folder.flag),
			}
		}
	}
	return Refusal{}
}

// checkOnlyRoots looks at every folder and link that the kernel passes on its way to an absolute path.
func checkOnlyRoots(path string, isParent bool) error {
	if path == "/" {
		return nil
	}
	if err := checkOnlyRoots(filepath.Dir(path), true); err != nil {
		return err
	}
	// This also fails for a loop of links.
	if _, err := os.Stat(path); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case Owner(info) != 0:
		return fmt.Errorf("%s does not belong to root", path)
	case info.Mode()&fs.ModeSymlink != 0:
		return checkTarget(path, isParent)
	case othersCanWrite(info) && (!isParent || info.Mode()&fs.ModeSticky == 0):
		return fmt.Errorf("other users can change %s", path)
	}
	return nil
}

func checkTarget(link string, isParent bool) error {
	target, err := os.Readlink(link)
	if err != nil {
		return err
	}
	if filepath.IsAbs(target) {
		return checkOnlyRoots(filepath.Clean(target), isParent)
	}
	parent, err := filepath.EvalSymlinks(filepath.Dir(link))
	if err != nil {
		return err
	}
	return checkOnlyRoots(filepath.Join(parent, target), isParent)
}

// othersCanWrite passes over root's own group, which a umask of 002 lets write.
func othersCanWrite(info fs.FileInfo) bool {
	return info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && info.Sys().(*syscall.Stat_t).Gid != 0
}
