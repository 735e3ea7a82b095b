package keptlogs

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/heddle/heddle/internal/base/disk"
)

// The logs of all ended runs may take a fifth of a disk that is nearly full, and those of one run a tenth of any.
const (
	endedRunsShare = 5
	runShare       = 10
)

// runBytes is the room of one run, past which little is kept of each further stream.
func (c Config) runBytes() int64 {
	room := streamsPerRun * c.StreamBytes
	return min(room, cmp.Or(c.Space().Total.Bytes/runShare, room))
}

// Trim makes room on a nearly full disk, by dropping the logs of ended runs until the rest fit
// their share. It returns the uids of those runs, and calls endedRuns only if something has been
// copied since the last time. Calls must not overlap.
func (k *Keeper) Trim(ctx context.Context, endedRuns func() []Run) (dropped []string, err error) {
	space := k.config.Space()
	if !space.Short() || !k.grown.Swap(false) {
		return nil, nil
	}
	var all []disk.Leftover
	settled := map[string]disk.Size{}
	for _, run := range endedRuns() {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		size, done := k.settled[run.UID]
		if !done {
			done = k.Done(run.UID, run.Completed)
			size = disk.SizeOf(k.runDir(run.UID))
		}
		if done {
			settled[run.UID] = size
		}
		const ownInodes = 2 // The run's folder, and the file that says that it is done.
		if size.Inodes > ownInodes {
			all = append(all, disk.Leftover{Name: run.UID, Owner: run.User, Ended: time.UnixMilli(run.Completed), Size: size})
		}
	}
	k.settled = settled
	for _, l := range (disk.Bounds{Share: endedRunsShare}).Excess(all, space, time.Time{}) {
		delete(k.settled, l.Name)
		dropped = append(dropped, l.Name)
		err = errors.Join(err, k.drop(l.Name, l.Ended.UnixMilli()))
	}
	return dropped, err
}

// drop removes a run's logs, and marks it as done so that they are not copied again.
func (k *Keeper) drop(uid string, completed int64) error {
	progress := k.progressOf(uid)
	progress.turn.Lock()
	defer progress.turn.Unlock()
	return errors.Join(k.remove(uid), os.MkdirAll(k.runDir(uid), 0o700), os.WriteFile(k.doneFile(uid, completed), nil, 0o600))
}
