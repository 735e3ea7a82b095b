package outputs

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"strings"
)

// The folders, at the top of the outputs, that Heddle fills. Neither is restored.
const (
	// WorkDir holds what tasks left in their working folders.
	WorkDir = "heddle-workdir"
	// UnfinishedDir holds files that may be half-written, or lack their fellows.
	UnfinishedDir = "heddle-unfinished"
)

// Changes are what one task has done to its folder since its last commit. Times are
// epoch milliseconds by the AM's clock.
type Changes struct {
	Task string
	Puts []Put
	// Removed are files, links and folders. A folder stays if other tasks have files in it,
	// unless Folders names it too.
	Removed []string
	Folders []FolderChange
}

// Put is a new or changed entry.
type Put struct {
	Entry
	// From is its name in the Tree now: where it was staged or, if Moved, where an earlier
	// commit put it. A folder has none.
	From  string
	Moved bool
	// Written is when the task last wrote it.
	Written int64
	// Rewritten says that it has had another whole version since the task's last commit.
	Rewritten bool
	// Replaces is what the task takes the store to have under that name.
	Replaces Entry
}

// FolderChange is the renaming or removal of a folder. On a shared file system that would
// take the other tasks' files along, and scripts count on it: rank 0 rotates checkpoints
// of which it holds one shard.
type FolderChange struct {
	// To is empty for a removal.
	From, To string
	At       int64
}

// Write stages the changes under a name.
func (c *Changes) Write(ctx context.Context, tree Tree, name string) error {
	return writeGob(ctx, tree, name, c)
}

// writeGob does not use JSON, which would mangle names that are not UTF-8.
func writeGob(ctx context.Context, tree Tree, name string, value any) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(value); err != nil {
		return err
	}
	return tree.Create(ctx, Entry{Name: name, Mode: Regular, Size: int64(encoded.Len())}, &encoded)
}

func readGob(ctx context.Context, tree Tree, name string, value any) error {
	file, err := tree.Open(ctx, name, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := gob.NewDecoder(file).Decode(value); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}

// IsAside reports whether a name is in one of the folders that Heddle fills.
func IsAside(name string) bool { return Within(name, WorkDir) || Within(name, UnfinishedDir) }

// Within reports whether a name is the folder dir, or is under it.
func Within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return found && (rest == "" || rest[0] == '/')
}
