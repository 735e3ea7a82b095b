package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/zkstore"
)

// deletionTimeout is long, and does not end with the call: half a checkpoint is of no use to anyone.
const deletionTimeout = 30 * time.Minute

func (a *API) deleteOutputs(c *call) (reply client.OutputDeletion, err error) {
	r, err := a.callersResults(c)
	if err != nil {
		return reply, err
	}
	latest, err := a.index.Refresh(c.ctx, r.Name)
	if err != nil {
		return reply, err
	}
	switch ending := latest.Record != nil && latest.Record.UID == r.UID && latest.UID != r.UID; {
	case ending:
		return reply, conflict.errorf("job %s is still ending; try again in a moment", r.runName())
	case !r.ended:
		return reply, conflict.errorf("job %s has not ended; stop or delete it first", r.runName())
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), deletionTimeout)
	defer cancel()
	if err := a.deleteUserStore(ctx, r, &latest); err != nil {
		return reply, outputsError(err)
	}
	if r.Outputs == nil {
		return client.OutputDeletion{Deleted: true}, nil
	}
	reply.OutputDir = a.config.Service.Places().Name(r.Outputs)
	earlier, reason, err := a.deletePlace(ctx, r)
	if err != nil {
		return reply, outputsError(err)
	}
	if reason != "" {
		reply.Left = fmt.Sprintf("Nothing in %s was deleted, since %s.", reply.OutputDir, reason)
		return reply, nil
	}
	reply.Deleted = true
	reply.EarlierRuns = earlier
	return reply, a.store.ForgetOutputs(ctx, r.Trace)
}

// deletePlace returns the earlier runs that had the same place, or why it has left the place.
func (a *API) deletePlace(ctx context.Context, r *results) (earlier []string, reason string, err error) {
	sharers, err := a.config.Service.Sharers(ctx, r.Trace)
	if err != nil {
		return nil, "", err
	}
	for _, other := range sharers {
		name, run := framework.SplitRun(other.Name)
		switch {
		case !other.Ended:
			return nil, fmt.Sprintf("job %s is using it", other.Name), nil
		case name == r.Name && run != 0 && run < r.Run && other.Place == *r.Outputs:
			// This run went on with that one's outputs, so they are its own.
			earlier = append(earlier, other.Name)
		default:
			return nil, fmt.Sprintf("job %s has its outputs there too", other.Name), nil
		}
	}
	reason, err = a.config.Service.Places().Delete(ctx, r.Outputs, r.caller)
	if errors.Is(err, places.ErrUnseen) || errors.Is(err, places.ErrClosed) {
		return nil, err.Error(), nil
	}
	return earlier, reason, err
}

// deleteUserStore leaves it to the user's last run of the name, since all runs share it.
func (a *API) deleteUserStore(ctx context.Context, r *results, latest *zkstore.Snapshot) error {
	files := a.config.Service.Files()
	isLast := latest.UID == r.UID || latest.UID == "" && latest.Record == nil && latest.Run == r.Run+1
	changedHands := latest.Request != nil && latest.Request.Descriptor.User.Name != r.User
	if files == nil || r.User == "" || !isLast && !changedHands {
		return nil
	}
	return files.DeleteUserStore(ctx, r.Name, r.User, latest.UID == r.UID)
}
