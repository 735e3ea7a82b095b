package zkstore

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// shredDelay lets the deletions of many jobs share one pass over the file.
const shredDelay = 100 * time.Millisecond

// dropsRequest reports whether a write deletes a node that may hold a copy of a request.
func (w *fileWrite) dropsRequest() bool {
	return slices.ContainsFunc(w.ops, func(op Op) bool {
		parent, _ := splitPath(op.Path)
		return op.Kind == OpDelete && (parent == requestsPath || parent == statusesPath || parent == runsPath)
	})
}

// shred overwrites the file's free pages. bbolt leaves a deleted record there until it needs the
// room, and with it a job's command, variables and sealed secrets. No write may be under way.
func (f *file) shred() error {
	pages, err := f.freePages()
	if err != nil || len(pages) == 0 {
		return err
	}
	disk, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	size := f.db.Info().PageSize
	blank, content := make([]byte, size), make([]byte, size)
	for _, page := range pages {
		offset := int64(page) * int64(size)
		_, err = disk.ReadAt(content, offset)
		if err == nil && !bytes.Equal(content, blank) {
			_, err = disk.WriteAt(blank, offset)
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, disk.Close())
}

// freePages waits for the readers that began before the last write, since they may still use some.
func (f *file) freePages() (pages []int, err error) {
	f.readers.Lock()
	defer f.readers.Unlock()
	err = f.db.View(func(tx *bolt.Tx) error {
		for id := 0; ; id++ {
			page, err := tx.Page(id)
			if page == nil {
				return err
			}
			if page.Type == "free" {
				pages = append(pages, id)
			}
		}
	})
	return pages, err
}
