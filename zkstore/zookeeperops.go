package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// Multi creates nodes only while the policy that their ACLs come from is in force. A sweep
// that begins after a change of policy therefore finds every node that was made before it.
func (z *zooKeeper) Multi(ctx context.Context, ops ...Op) error {
	if err := validateOps(ops); err != nil || len(ops) == 0 {
		return err
	}
	creates := slices.ContainsFunc(ops, func(op Op) bool { return op.Kind == OpCreate || op.Kind == OpCreateEphemeral })
	checksItself := slices.ContainsFunc(ops, func(op Op) bool { return op.Path == policyPath })
	for {
		rules := z.rules.Load()
		if !creates || checksItself || !rules.stored() {
			return z.multi(ctx, rules, ops)
		}
		err := z.multi(ctx, rules, append(slices.Clip(ops), checkOp(policyPath, rules.version)))
		if failedOp(err) != len(ops) {
			return err
		}
		fresh, err := z.loadRules(ctx)
		if err != nil {
			return err
		}
		if fresh.version == rules.version {
			return damaged(policyPath, errors.New("it was changed apart from the keyring"))
		}
	}
}

func (z *zooKeeper) multi(ctx context.Context, rules *rules, ops []Op) error {
	requests := make([]any, len(ops))
	for i, op := range ops {
		requests[i] = z.request(rules, op)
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

func (z *zooKeeper) request(rules *rules, op Op) any {
	path := z.absolute(op.Path)
	switch op.Kind {
	case OpCreate:
		return &zk.CreateRequest{Path: path, Data: op.Data, Acl: rules.acl(op.Path, op.uid)}
	case OpCreateEphemeral:
		return &zk.CreateRequest{Path: path, Data: op.Data, Acl: rules.acl(op.Path, op.uid), Flags: zk.FlagEphemeral}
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
		return fmt.Errorf("%s: %w", z, errRefused)
	case demandsSASL(err):
		return fmt.Errorf("%s: %w", z, errSASL)
	case errors.Is(err, zk.ErrInvalidPath), errors.Is(err, zk.ErrBadArguments):
		return fmt.Errorf("%s refused the request: %w", z, err)
	case pace.Closed(z.closed):
		return ErrClosed
	}
	return z.unavailable(err)
}
