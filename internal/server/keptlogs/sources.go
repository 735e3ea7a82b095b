package keptlogs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/hadoop/aggregated"
	"github.com/heddle/heddle/yarn"
)

// IsMissing reports whether an error says that logs are not where they were looked for.
func IsMissing(err error) bool {
	return errors.Is(err, yarn.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
}

// Read calls read with each place that may hold a container's logs, until that succeeds.
// If it never does, the error is the most telling one. Unless the attempt is over, only the node is
// asked, since an older copy would pass for a log that has stopped growing. The warning is
// set if the logs that were read may lack their end.
func (k *Keeper) Read(ctx context.Context, run Owner, container Container, over bool, read func(tasklog.Folder) error) (warning string, err error) {
	origin := k.originalsOf(run.User)
	if !over || !container.valid() {
		return "", read(origin.onNode(container))
	}
	dir := k.copyOf(run.UID, container.ID)
	state, kept := dir.state(), &copyFolder{dir: dir}
	upToDate := state.Ended >= container.Ended
	settled := state.Final && upToDate
	// A whole copy comes first, which spares the wait for a node that has gone.
	if settled && !state.Cut {
		if err := read(kept); err == nil || errors.Is(err, tasklog.ErrNoOutput) {
			return "", err
		}
	}
	err = read(origin.onNode(container))
	if err != nil && !settled && !errors.Is(err, tasklog.ErrNoOutput) {
		if other := origin.readAggregated(ctx, container, read); !IsMissing(other) {
			err = other
		}
	}
	if err == nil || state.Copied == 0 {
		return "", err
	}
	if !upToDate && !errors.Is(err, tasklog.ErrNoOutput) {
		warning = "the node has lost this log, so what came after " + time.UnixMilli(state.Copied).UTC().Format(time.RFC3339) + " is missing"
	}
	return warning, read(kept)
}

// originals reaches one user's logs where the cluster has them.
type originals struct {
	Config
	listings *singleflight.Group
	user     string

	aggregated *aggregated.Reader
	// unreachable holds the error of each node that has not answered, which is not asked again.
	unreachable map[string]error
}

func (k *Keeper) originalsOf(user string) *originals {
	return &originals{Config: k.config, listings: &k.listings, user: user, unreachable: map[string]error{}}
}

// read calls use with the container's logs and then, if those cannot be read, with the aggregated ones.
func (o *originals) read(ctx context.Context, container Container, use func(tasklog.Folder) error) error {
	if o.LocalDir != nil {
		return use(o.onNode(container))
	}
	err := o.unreachable[container.Node]
	if err == nil {
		err = use(o.onNode(container))
	}
	if _, unread := errors.AsType[sourceError](err); !unread {
		return err
	}
	if errors.Is(err, yarn.ErrUnreachable) {
		o.unreachable[container.Node] = err
	}
	if other := o.readAggregated(ctx, container, use); !IsMissing(other) {
		return other
	}
	return err
}

func (o *originals) onNode(container Container) tasklog.Folder {
	if o.LocalDir != nil {
		return tasklog.Dir(o.LocalDir(container.ID))
	}
	return nodeFolder{yarn: o.YARN.As(o.user), listings: o.listings, node: container.Node, containerID: container.ID, user: o.user}
}

func (o *originals) readAggregated(ctx context.Context, container Container, use func(tasklog.Folder) error) error {
	id, err := yarn.ParseContainerID(container.ID)
	if err != nil || o.Aggregated == nil {
		return fs.ErrNotExist
	}
	if o.aggregated == nil {
		o.aggregated, err = o.Aggregated(ctx, o.user)
		if err != nil {
			return sourceError{fmt.Errorf("find the aggregated logs: %w", err)}
		}
	}
	host, _, _ := net.SplitHostPort(container.Node)
	folder, err := o.aggregated.Find(ctx, id, host)
	if err != nil {
		return sourceError{err}
	}
	defer folder.Close()
	return use(folder)
}
