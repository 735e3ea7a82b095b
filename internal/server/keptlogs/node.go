package keptlogs

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/yarn"
)

// nodeFolder is a container's log folder on a NodeManager, as one user sees it.
type nodeFolder struct {
	yarn                    *yarn.Client
	listings                *singleflight.Group
	node, containerID, user string
}

type listing struct {
	began time.Time
	files []tasklog.File
}

// List shares one request among all who are waiting. For each one a NodeManager connects to
// HDFS, to look for aggregated logs, and a few hundred at once stall it.
func (f nodeFolder) List(ctx context.Context) ([]tasklog.File, error) {
	asked, key := time.Now(), fmt.Sprintf("%s %s %s", f.node, f.containerID, f.user)
	for {
		answer := f.listings.DoChan(key, func() (any, error) {
			began := time.Now()
			files, err := f.list(context.WithoutCancel(ctx)) // Others may want it. The client has a timeout.
			return listing{began, files}, err
		})
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("list the logs of %s: the NodeManager is %w: %w", f.containerID, yarn.ErrUnreachable, context.Cause(ctx))
		case result := <-answer:
			if l := result.Val.(listing); !l.began.Before(asked) { // An earlier one may lack the end of a log.
				return l.files, result.Err
			}
		}
	}
}

func (f nodeFolder) list(ctx context.Context) ([]tasklog.File, error) {
	listed, err := f.yarn.LogFiles(ctx, f.node, f.containerID)
	if err == nil && len(listed) == 0 {
		err = yarn.ErrNotFound
	}
	files := make([]tasklog.File, len(listed))
	for i, file := range listed {
		files[i] = tasklog.File(file)
	}
	return files, err
}

func (f nodeFolder) OpenRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	log, err := f.yarn.OpenLog(ctx, yarn.LogRange{Node: f.node, ContainerID: f.containerID, File: name, Offset: offset, Limit: length})
	if err != nil {
		return nil, err
	}
	return log, nil
}
