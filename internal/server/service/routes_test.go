package service

import (
	"context"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/test/support/must"
)

type emptyCluster struct{}

func (emptyCluster) Snapshot(context.Context) (*capacity.Snapshot, error) {
	return &capacity.Snapshot{Taken: time.Now()}, nil
}

func TestAMappingIsLearntButAnAdminsMoveIsNot(t *testing.T) {
	shared, descriptor := capacity.Share(emptyCluster{}), framework.NewDescriptor()
	descriptor.User.Name = "ann"
	x := &Index{routes: &shared.Routes}
	in := func(queue string) *entry {
		return &entry{user: "ann", applicationID: "1", launched: time.Now().UnixMilli(), started: true, askedQueue: "default", placedQueue: queue}
	}
	x.learnRoute(nil, in("root.mapped"))
	x.learnRoute(in("root.mapped"), in("root.moved"))
	must.Equal(t, "the next job's queue", must.Get(shared.Snapshot(t.Context()))(t).TenantOf(&descriptor).Queue, "root.mapped")
}
