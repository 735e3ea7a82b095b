package hdfs

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	native "github.com/colinmarc/hdfs/v2"
)

// idleLife is short because the library calls the NameNode every second for as long as a
// client is open. It also has a new delegation token taken up soon.
const idleLife = 3 * time.Second

// pool keeps sessions between calls that follow each other closely.
type pool struct {
	files *FS

	mutex  sync.Mutex
	idle   []*session
	closed bool
}

// loan is a session that is cut if the borrower's context ends.
type loan struct {
	*session
	pool   *pool
	detach func() bool
}

// borrow runs work, which must be safe to repeat, and leaves its session with the caller.
// It tries once more where a new session may do better: if an old one has lost its
// NameNode, or if the DataNodes may be reached by their other names, as in FS.doOn.
func (p *pool) borrow(ctx context.Context, v *volume, work func(*session) error) (*loan, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, byHostname := p.take(v), v.byHostname.Load()
	for first := true; ; first = false {
		reused := s != nil
		if !reused {
			var err error
			s, err = p.files.connect(ctx, v, byHostname)
			if err != nil {
				return nil, err
			}
		}
		l := &loan{session: s, pool: p, detach: context.AfterFunc(ctx, s.cut)}
		err := work(s)
		if err == nil {
			v.byHostname.Store(s.byHostname)
			return l, nil
		}
		undialled := s.undialled.Load()
		byHostname = s.byHostname != undialled
		l.end(err)
		if !first || ctx.Err() != nil || answered(err) || !reused && !undialled {
			return nil, err
		}
		s = nil
	}
}

// do is borrow for work that is all that the caller has.
func (p *pool) do(ctx context.Context, v *volume, work func(*session) error) error {
	l, err := p.borrow(ctx, v, work)
	if err == nil {
		l.end(nil)
	}
	return v.failure(ctx, err)
}

// answered reports whether an error is the NameNode's answer, and so no fault of a connection.
func answered(err error) bool {
	var remote native.Error
	return errors.As(err, &remote) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) ||
		errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid) || errors.Is(err, ErrUnsupported)
}

// end takes the error of the session's last use.
func (l *loan) end(err error) {
	intact := l.detach() && l.life.Err() == nil && !l.undialled.Load()
	if !intact || err != nil && !answered(err) || !l.pool.keep(l.session) {
		l.close()
	}
}

func (p *pool) keep(s *session) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed {
		return false
	}
	p.idle = append(p.idle, s)
	s.expiry = time.AfterFunc(idleLife, func() {
		if p.remove(s) {
			s.close()
		}
	})
	return true
}

func (p *pool) remove(s *session) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	i := slices.Index(p.idle, s)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	return i >= 0
}

// take returns the volume's session that was used last, or nil if none is idle.
func (p *pool) take(v *volume) *session {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for i, s := range slices.Backward(p.idle) {
		if s.volume == v {
			p.idle = slices.Delete(p.idle, i, i+1)
			s.expiry.Stop()
			return s
		}
	}
	return nil
}

func (p *pool) close() {
	p.mutex.Lock()
	idle := p.idle
	p.idle = nil
	p.closed = true
	p.mutex.Unlock()
	for _, s := range idle {
		s.expiry.Stop()
		s.close()
	}
}
