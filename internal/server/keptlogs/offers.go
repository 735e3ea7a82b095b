package keptlogs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/protocol"
)

// The leader paces the offers of running containers. Each copy is charged a time, from its bytes,
// and the copies of all containers together get no more than the time that passes. So up to 200
// containers that keep writing are copied every livelogs.Period, and 2,000 every 20 seconds.
const (
	offerCharge    = 10 * time.Millisecond
	bytesPerSecond = 20 << 20
	// A container pauses for containerShare times what its copy was charged, so it cannot crowd out the others.
	containerShare = 10
	// nodePause is the least between two copies from a NodeManager, which cost its NameNode calls.
	nodePause = 30 * time.Second
	// offersAtOnce bounds the memory that copies take.
	offersAtOnce = 16
	// maxOffered bounds the containers of a run, since its AM could invent any number of them.
	maxOffered = 50_000
)

// Take brings the copy of a container's logs up to date, because the container offers them. It
// returns how long that should wait before its next offer. Only the leader may call it.
func (k *Keeper) Take(ctx context.Context, run Owner, containerID string, offer protocol.LogsOffer, now time.Time) (pause time.Duration, err error) {
	container := Container{ID: containerID, Node: offer.Node, Address: offer.Address, Running: true}
	if !container.valid() {
		return 0, fmt.Errorf("%.100q on %.100q is not a container", containerID, offer.Node)
	}
	progress := k.progressOf(run.UID)
	if err := k.load(ctx, run.UID, progress); err != nil {
		return 0, err
	}
	if !progress.hasRoomFor(containerID, maxOffered) {
		return 0, errors.New("the run has too many containers")
	}
	kept := progress.of(containerID)
	kept.Lock()
	defer kept.Unlock()
	if kept.state.Whole {
		return livelogs.Period, nil
	}
	if err := k.offers.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer k.offers.Release(1)

	container.FirstRun = kept.state.FirstRun
	c, origin := k.newCopier(run, container, progress), k.originalsOf(run.User)
	err = origin.readLive(container, c.from(ctx))
	if isUnread(err) {
		pause = nodePause
		err = c.from(ctx)(origin.onNode(container))
	}
	if err != nil {
		return 0, err
	}
	kept.state.Copied = now.UnixMilli()
	kept.state.Address = offer.Address
	kept.state.Whole = offer.Whole
	kept.state.Cut = c.cut
	return max(pause, k.charge(c.fetched, now)), writeJSON(c.to.path(stateFile), kept.state)
}

// charge books the time of a copy, and returns the pause after it.
func (k *Keeper) charge(bytes int64, now time.Time) time.Duration {
	cost := offerCharge + time.Duration(bytes)*time.Second/bytesPerSecond
	k.mu.Lock()
	defer k.mu.Unlock()
	k.booked = now.Add(max(k.booked.Sub(now), 0) + cost)
	return max(livelogs.Period, k.booked.Sub(now), containerShare*cost)
}
