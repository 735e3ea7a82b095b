package outputs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A server on Hadoop may have rights that a job lacks, and folders at paths that the nodes
// use for others. So it opens a folder that a descriptor chose only if the job has left a
// claim there, and then sees only what belongs to the account that left it.

const claimPrefix = ".heddle-job-"

// ErrUnclaimed means that a folder does not show that the job has written to it.
var ErrUnclaimed = errors.New("the job has not written to it")

// IsClaim reports whether a name in a Tree is that of a claim.
func IsClaim(name string) bool {
	return strings.HasPrefix(name, claimPrefix) && !strings.Contains(name, "/")
}

// Claim makes a folder, and leaves in it the claim of the run with the given uid.
func Claim(dir, uid string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, claimPrefix+uid), []byte(claimText(uid)), 0o644)
}

// claimText rules out a file of another account's that was renamed to look like a claim.
func claimText(uid string) string {
	return fmt.Sprintf("Heddle lists this folder as the outputs of run %s while this file is here.\n", uid)
}

// ClaimedFolder is FolderOf, less all that is not the claimant's. It closes root if it fails.
func ClaimedFolder(root *os.Root, uid string) (Tree, error) {
	owner, err := claimant(root, uid)
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	f := folderOf(root)
	f.owner = &owner
	return f, nil
}

func claimant(root *os.Root, uid string) (uint32, error) {
	file, err := root.OpenFile(claimPrefix+uid, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, ErrUnclaimed
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	want := claimText(uid)
	text, _ := io.ReadAll(io.LimitReader(file, int64(len(want))+1)) // What cannot be read does not match.
	if !info.Mode().IsRegular() || string(text) != want {
		return 0, ErrUnclaimed
	}
	return ownerOf(info), nil
}

func ownerOf(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }
