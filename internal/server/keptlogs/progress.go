package keptlogs

import (
	"context"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// progress is how far the copying of a run has come.
type progress struct {
	// turn is held for the whole of one. Containers' offers are taken meanwhile.
	turn sync.Mutex
	// used is the room that the run's copies take.
	used atomic.Int64
	// retryAt holds the ids whose latest copy in a turn failed.
	retryAt map[string]time.Time
	// owed holds the ids whose copies are not final. Keeper.mu guards it, since a turn may be long.
	owed map[string]bool

	mu sync.Mutex
	// copies is nil until the run's folder has been read.
	copies map[string]*containerCopy
}

// containerCopy is locked while the copy is being changed.
type containerCopy struct {
	sync.Mutex
	state copyState
}

func (c *containerCopy) load() copyState {
	c.Lock()
	defer c.Unlock()
	return c.state
}

func (k *Keeper) progressOf(uid string) *progress {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unfinished[uid] == nil {
		k.unfinished[uid] = &progress{retryAt: map[string]time.Time{}}
	}
	return k.unfinished[uid]
}

// load reads what earlier leaders have copied of a run, once.
func (k *Keeper) load(ctx context.Context, uid string, p *progress) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.copies != nil {
		return nil
	}
	if err := os.MkdirAll(k.runDir(uid), 0o700); err != nil {
		return err
	}
	ids, err := subfolders(k.runDir(uid))
	if err != nil {
		return err
	}
	p.copies = map[string]*containerCopy{}
	for _, id := range ids {
		p.copies[id] = &containerCopy{state: k.copyOf(uid, id).state()}
		p.used.Add(k.copyOf(uid, id).storedBytes(ctx))
	}
	return nil
}

// of adds a container that is not known yet.
func (p *progress) of(id string) *containerCopy {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.copies[id] == nil {
		p.copies[id] = &containerCopy{}
	}
	return p.copies[id]
}

func (p *progress) all() map[string]*containerCopy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.copies)
}

// hasRoomFor is false for a new container if the run has so many already.
func (p *progress) hasRoomFor(id string, most int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.copies[id] != nil || len(p.copies) < most
}

func (p *progress) forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.copies, id)
}
