package keptlogs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
// If it never does, the error is the most telling one. The warning is set if the logs that
// were read may lack their end.
func (k *Keeper) Read(ctx context.Context, run Owner, container Container, over bool, read func(tasklog.Folder) error) (warning string, err error) {
	origin := k.originalsOf(run.User)
	if !container.valid() || !over && k.config.LocalDir != nil {
		return "", read(origin.onNode(container))
	}
	answered := func(err error) bool { return err == nil || errors.Is(err, tasklog.ErrNoOutput) }
	dir := k.copyOf(run.UID, container.ID)
	state, kept := dir.state(), &copyFolder{dir: dir}
	upToDate := func() bool { return state.Whole || over && state.Ended != 0 && state.Ended >= container.Ended }
	settled := func() bool { return state.Whole || state.Final && upToDate() }
	container.Address = cmp.Or(container.Address, state.Address)
	err = fs.ErrNotExist
	if !settled() && container.Address != "" {
		err = origin.readLive(container, read)
		state = dir.state() // A container has its logs copied just before it exits.
	}
	// A whole copy comes before the node, which spares the wait for one that has gone.
	if !answered(err) && settled() && !state.Cut {
		if err := read(kept); answered(err) {
			return "", err
		}
	}
	if !answered(err) {
		err = read(origin.onNode(container))
	}
	if over && !answered(err) && !settled() {
		if other := origin.readAggregated(ctx, container, read); !IsMissing(other) {
			err = other
		}
	}
	if err == nil || state.Copied == 0 || !over && answered(err) {
		return "", err
	}
	if !upToDate() && !answered(err) {
		warning = "the node cannot give this log, so what came after " + time.UnixMilli(state.Copied).UTC().Format(time.RFC3339) + " is missing"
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

// read calls use with the logs that the container serves, its node's and the aggregated ones, until one can be read.
func (o *originals) read(ctx context.Context, container Container, use func(tasklog.Folder) error) error {
	if o.LocalDir != nil {
		return use(o.onNode(container))
	}
	if err := o.readLive(container, use); !isUnread(err) {
		return err
	}
	err := o.unreachable[container.Node]
	if err == nil {
		err = use(o.onNode(container))
	}
	if !isUnread(err) {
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

func (o *originals) readLive(container Container, use func(tasklog.Folder) error) error {
	id, err := yarn.ParseContainerID(container.ID)
	if err != nil || o.Live == nil || container.Address == "" {
		return sourceError{fs.ErrNotExist}
	}
	return use(&liveFolder{Folder: o.Live(container.Address, id), node: o.onNode(container)})
}

// liveFolder is that of a container, which may exit while a log is being read. The node then gives the rest.
type liveFolder struct {
	tasklog.Folder
	node  tasklog.Folder
	begun bool
}

func (f *liveFolder) OpenRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	content, err := f.Folder.OpenRange(ctx, name, offset, length)
	if err != nil && f.begun {
		return f.node.OpenRange(ctx, name, offset, length)
	}
	f.begun = err == nil
	return content, err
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
		o.aggregated, err = o.Aggregated(ctx, o.user, container.Node)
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
