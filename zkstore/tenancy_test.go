package zkstore_test

import (
	"errors"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

func TestADisplacedServerNeverLeadsAgain(t *testing.T) {
	ctx, memory := t.Context(), storetest.NewMemory()
	first, second := must.Get(zkstore.Open(ctx, memory.Connect()))(t), must.Get(zkstore.Open(ctx, memory.Connect()))(t)
	empty := must.Get(first.Tenancy(ctx))(t)
	must.Succeed(t, first.TakeRoot(ctx, empty, zkstore.Tenant{Folder: "a", URL: "http://a"}))
	late := second.TakeRoot(ctx, empty, zkstore.Tenant{Folder: "b"})
	must.Equal(t, "a claim on an outdated reading is a conflict", errors.Is(late, zkstore.ErrConflict), true)
	seen := must.Get(second.Tenancy(ctx))(t)
	must.Equal(t, "the servers, before any has announced itself", seen.Servers, []string{"http://a"})

	leader := must.Get(first.Campaign(ctx, "http://a"))(t)
	must.Succeed(t, second.TakeRoot(ctx, seen, zkstore.Tenant{Folder: "b", DataDir: "/data/b"}))
	must.Equal(t, "the old leader is fenced", errors.Is(leader.Confirm(ctx), zkstore.ErrFenced), true)
	_, err := first.Campaign(ctx, "http://a")
	must.Equal(t, "its campaign is refused", errors.Is(err, zkstore.ErrDisplaced), true)
	must.Contain(t, first.AwaitDisplacement(ctx).Error(), "/data/b")
	must.Get(second.Campaign(ctx, "http://b"))(t)
}
