package aggregated

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/yarn"
)

// An IFile is a series of logs, each compressed by itself, then an index of them in Java's
// object serialization. Its mark is the SHA-256 of the application's id:
//
//	mark  log…  index  the index's length  mark

const indexTrailerBytes = 4 + sha256.Size

func markOf(application yarn.ApplicationID) []byte {
	mark := sha256.Sum256([]byte(application.String()))
	return mark[:]
}

// isIFile is also true of a file that has too little yet to tell.
func (f nodeFile) isIFile(ctx context.Context, mark []byte) (is bool, err error) {
	size := min(f.size, sha256.Size)
	err = f.read(ctx, block{"none", 0, size}, func(d *decoder) { is = bytes.HasPrefix(mark, d.bytes(size)) })
	return is, err
}

// searchIFile reads only the index.
func (f nodeFile) searchIFile(ctx context.Context, mark []byte) (map[string]Folder, error) {
	// Unlike a TFile, it has its final name while it is being written.
	unfinished := fmt.Errorf("it has no index yet: %w", fs.ErrNotExist)
	if f.size < sha256.Size+indexTrailerBytes {
		return nil, unfinished
	}
	index := block{compression: "none"}
	err := f.read(ctx, block{"none", f.size - indexTrailerBytes, indexTrailerBytes}, func(d *decoder) {
		index.size = d.extend(0, 4)
		index.offset = f.size - indexTrailerBytes - index.size
		if !bytes.Equal(d.bytes(sha256.Size), mark) {
			d.fail(unfinished)
		}
	})
	if err != nil {
		return nil, err
	}
	logs, compression := map[string][]logFile{}, ""
	err = f.read(ctx, index, func(d *decoder) {
		readJavaObjects(d, func(object javaObject) {
			compression = fieldOf[string](object, "compressName") // The outermost object has it, and is the last to end.
			log := logFile{
				File:  tasklog.File{Name: fieldOf[string](object, "fileName"), Size: fieldOf[int64](object, "fileSize")},
				block: block{offset: fieldOf[int64](object, "startIndex"), size: fieldOf[int64](object, "fileCompressedSize")},
			}
			if container := fieldOf[string](object, "containerId"); log.Size > 0 && len(logs[container]) < maxLogs {
				logs[container] = append(logs[container], log)
			}
		})
	})
	folders := map[string]Folder{}
	for container, its := range logs {
		for i := range its {
			its[i].block.compression = compression
		}
		folders[container] = Folder{file: f, logs: its}
	}
	return folders, err
}
