package zkstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/internal/base/pace"
)

func (z *zooKeeper) Get(ctx context.Context, path string, watcher *Watcher) ([]byte, Stat, error) {
	return read(ctx, z, watchKey{path: path}, watcher, (*zk.Conn).Get, (*zk.Conn).GetW)
}

func (z *zooKeeper) Children(ctx context.Context, path string, watcher *Watcher) ([]string, Stat, error) {
	return read(ctx, z, watchKey{path: path, children: true}, watcher, (*zk.Conn).Children, (*zk.Conn).ChildrenW)
}

// read sets a watch with the library only if none is set, since the library
// keeps a channel for every such call until the node changes.
func read[T any](
	ctx context.Context, z *zooKeeper, key watchKey, watcher *Watcher,
	plain func(*zk.Conn, string) (T, *zk.Stat, error),
	watching func(*zk.Conn, string) (T, *zk.Stat, <-chan zk.Event, error),
) (T, Stat, error) {
	type reply struct {
		value T
		stat  *zk.Stat
	}
	var zero T
	if err := validatePath(key.path); err != nil {
		return zero, Stat{}, err
	}
	key.path = z.absolute(key.path)
	once := func(s *session) (r reply, err error) {
		armed, end := s.watches.begin(key, watcher)
		if armed {
			r.value, r.stat, err = plain(s.conn, key.path)
		} else {
			r.value, r.stat, _, err = watching(s.conn, key.path)
		}
		end(err == nil)
		return r, err
	}
	r, err := call(ctx, z, once)
	if errors.Is(err, zk.ErrConnectionClosed) {
		// The client may only be moving to another server of the ensemble, which callers
		// need not see.
		r, err = call(ctx, z, once)
	}
	if err != nil {
		return zero, Stat{}, err
	}
	return r.value, statOf(r.stat), nil
}

func statOf(stat *zk.Stat) Stat {
	return Stat{Created: stat.Czxid, Modified: stat.Mzxid, Version: stat.Version, ChildChanges: stat.Cversion}
}

func (z *zooKeeper) Multi(ctx context.Context, ops ...Op) error {
	if err := validateOps(ops); err != nil || len(ops) == 0 {
		return err
	}
	requests := make([]any, len(ops))
	for i, op := range ops {
		requests[i] = z.request(op)
	}
	replies, err := call(ctx, z, func(s *session) ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
	if !isRefusal(err) {
		return err
	}
	for i, reply := range replies {
		if reply.Error != nil {
			return &OpError{Index: i, Path: ops[i].Path, Err: err}
		}
	}
	return err
}

func isRefusal(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrExists) || errors.Is(err, ErrConflict) || errors.Is(err, ErrNotEmpty)
}

func (z *zooKeeper) request(op Op) any {
	path := z.absolute(op.Path)
	switch op.Kind {
	case OpCreate:
		return &zk.CreateRequest{Path: path, Data: op.Data, Acl: z.access.acl(op.Path, op.uid)}
	case OpCreateEphemeral:
		return &zk.CreateRequest{Path: path, Data: op.Data, Acl: z.access.acl(op.Path, op.uid), Flags: zk.FlagEphemeral}
	case OpSet:
		return &zk.SetDataRequest{Path: path, Data: op.Data, Version: op.Version}
	case OpDelete:
		return &zk.DeleteRequest{Path: path, Version: op.Version}
	default:
		return &zk.CheckVersionRequest{Path: path, Version: op.Version}
	}
}

func (z *zooKeeper) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrNoNode):
		return ErrNotFound
	case errors.Is(err, zk.ErrNodeExists):
		return ErrExists
	case errors.Is(err, zk.ErrBadVersion):
		return ErrConflict
	case errors.Is(err, zk.ErrNotEmpty):
		return ErrNotEmpty
	case errors.Is(err, zk.ErrNoChildrenForEphemerals):
		return errEphemeralParent
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrInvalidACL), errors.Is(err, zk.ErrAuthFailed):
		return fmt.Errorf("%s: %w; zookeeper-secret must be the one that the root was made with", z, errRefused)
	case demandsSASL(err):
		return fmt.Errorf("%s: %w", z, errSASL)
	case errors.Is(err, zk.ErrInvalidPath), errors.Is(err, zk.ErrBadArguments):
		return fmt.Errorf("%s refused the request: %w", z, err)
	case pace.Closed(z.closed):
		return ErrClosed
	}
	return z.unavailable(err)
}
