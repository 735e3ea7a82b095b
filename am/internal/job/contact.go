package job

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// contactTimeout is how long an executor may go unheard. A live one calls at
// least once in each poll period.
const contactTimeout = protocol.PollPeriod + 10*time.Second

// hearing is what the job needs to tell an executor's silence from its own deafness.
type hearing struct {
	// lastHeard is when any executor last reported, and listened the listening time then.
	lastHeard time.Time
	listened  time.Duration
}

// listen advances the listening time and returns it. That is a clock which runs only
// while executors are heard: if the AM itself is frozen or cut off, the whole gap
// counts as one poll period.
func (j *Job) listen() time.Duration {
	j.hearing.listened += min(j.now.Sub(j.hearing.lastHeard), protocol.PollPeriod)
	j.hearing.lastHeard = j.now
	return j.hearing.listened
}

// isCutOff reports whether an executor has been silent while others were heard. After
// a gap in the AM's own hearing some executor calls first, so the others get one
// more poll period.
func (j *Job) isCutOff(alloc *Allocation) bool {
	return alloc.heard && j.hearing.listened-alloc.listened >= contactTimeout+protocol.PollPeriod
}

// resync counts the periods in which an executor was not heard, and gives up its
// container past the descriptor's limit. It spares an executor that has yet to
// reconnect after the AM restarted, which cannot find the new AM while no server is up.
func (j *Job) resync() {
	j.after(j.Settings.ResyncInterval, j.resync)
	limit := j.descriptor.Platform.ContainerConnectionMaxLostCount
	if limit == -2 { // FrameworkLauncher's way to say "as the server is configured".
		limit = j.Settings.ResyncFrequency
	}
	for t := range j.tasks.In(allocated, j.plan.Roles...) {
		alloc := t.Detail.Allocation
		silence := j.now.Sub(later(alloc.lastContact, j.stalls.resumedAt))
		if !hasLiveRun(t) || alloc.awaitingReconnect() || silence < max(contactTimeout, j.Settings.ResyncInterval) {
			continue
		}
		t.ConnectionLostCount = new(*t.ConnectionLostCount + 1)
		j.tasks.Update(t)
		// YARN may have told an earlier attempt of the container's end, while its executor still ran.
		forgotten := alloc.unlisted && j.isCutOff(alloc)
		if forgotten || limit >= 0 && *t.ConnectionLostCount > limit {
			j.loseContainer(t, framework.ExitContainerRMResyncLost,
				fmt.Sprintf("The executor on %s has not been heard since %s.", alloc.Host, alloc.lastContact.UTC().Format(time.RFC3339)))
		}
	}
}
