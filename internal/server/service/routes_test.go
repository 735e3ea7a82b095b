package service_test

import (
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestAMappingIsLearntButAnAdminsMoveIsNot(t *testing.T) {
	simulate(t, func(w *world) {
		var descriptor framework.Descriptor
		start := func() (_ *server, nextQueue func() string) {
			shared := capacity.Share(&fakeCluster{})
			w.config.Routes = &shared.Routes
			return w.start(), func() string { return must.Get(shared.Snapshot(w.Context()))(w).TenantOf(&descriptor).Queue }
		}
		first, nextQueue := start()
		w.put("job", func(d *framework.Descriptor) { descriptor = *d })
		for _, queue := range []string{"root.mapped", "root.moved"} {
			w.rm.change(*w.status("job").ApplicationID, func(a *application) {
				a.State = yarn.ApplicationAccepted
				a.Queue = queue
			})
			w.wait(time.Minute)
			must.Equal(w, "the job's queue", w.status("job").Queue, queue)
			must.Equal(w, "the next job's queue", nextQueue(), "root.mapped")
		}

		first.stop()
		_, nextQueue = start()
		w.wait(time.Minute)
		must.Equal(w, "the next job's queue, by another server", nextQueue(), "root.mapped")
	})
}
