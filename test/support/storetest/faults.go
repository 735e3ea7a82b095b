package storetest

import (
	"context"
	"sync/atomic"

	"github.com/heddle/heddle/zkstore"
)

// Call is one call to a back end.
type Call struct {
	// Path is set for a read, and Ops for a write.
	Path string
	Ops  []zkstore.Op
	// Do makes the call. That of a write may also be called later, or twice.
	Do func() error
}

// Fault decides a call's fate and returns what its caller is told:
//
//	no fault       return call.Do()
//	a delay        sleep, then return call.Do()
//	a lost call    return zkstore.ErrUnavailable
//	a lost reply   call.Do(), then return zkstore.ErrUnavailable
//	a late write   return zkstore.ErrUnavailable, and call.Do() from a timer
type Fault func(ctx context.Context, call Call) error

// Faulty is a back end whose calls pass through a Fault.
type Faulty struct {
	zkstore.Backend
	fault atomic.Pointer[Fault]
}

// Inject applies a fault to every call from now on. Nil ends it.
func (f *Faulty) Inject(fault Fault) { f.fault.Store(&fault) }

func (f *Faulty) pass(ctx context.Context, call Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if fault := f.fault.Load(); fault != nil && *fault != nil {
		return (*fault)(ctx, call)
	}
	return call.Do()
}

// Get implements zkstore.Backend.
func (f *Faulty) Get(ctx context.Context, path string, watcher *zkstore.Watcher) ([]byte, zkstore.Stat, error) {
	return read(ctx, f, f.Backend.Get, path, watcher)
}

// Children implements zkstore.Backend.
func (f *Faulty) Children(ctx context.Context, path string, watcher *zkstore.Watcher) ([]string, zkstore.Stat, error) {
	return read(ctx, f, f.Backend.Children, path, watcher)
}

func read[T any](
	ctx context.Context, f *Faulty, get func(context.Context, string, *zkstore.Watcher) (T, zkstore.Stat, error),
	path string, watcher *zkstore.Watcher,
) (value T, stat zkstore.Stat, err error) {
	err = f.pass(ctx, Call{Path: path, Do: func() (err error) {
		value, stat, err = get(ctx, path, watcher)
		return err
	}})
	if err != nil {
		var nothing T
		return nothing, zkstore.Stat{}, err
	}
	return value, stat, nil
}

// Multi implements zkstore.Backend.
func (f *Faulty) Multi(ctx context.Context, ops ...zkstore.Op) error {
	return f.pass(ctx, Call{Ops: ops, Do: func() error { return f.Backend.Multi(context.WithoutCancel(ctx), ops...) }})
}

// Unreachable is the Fault of a client that is cut off.
func Unreachable(context.Context, Call) error { return zkstore.ErrUnavailable }

// LoseEveryOtherReply returns a Fault under which each write's first reply is
// lost, provided that one goroutine writes.
func LoseEveryOtherReply() Fault {
	var writes atomic.Int64
	return func(_ context.Context, call Call) error {
		err := call.Do()
		if call.Ops != nil && writes.Add(1)%2 == 1 {
			return zkstore.ErrUnavailable
		}
		return err
	}
}
