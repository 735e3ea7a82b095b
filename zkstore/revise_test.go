package zkstore_test

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

func TestANewLifeDropsWhatWasAskedOfTheOldOne(t *testing.T) {
	everywhere(t, func(s *site) {
		store, faulty := s.openFaulty()
		old := put(s, store, "job")
		must.Succeed(s, store.PutMigration(s.Context(), "job", "container", framework.Migration{}))
		faulty.Inject(storetest.LoseEveryOtherReply())
		must.Succeed(s, store.ReviseRequest(s.Context(), "job", func(now zkstore.Snapshot) (*zkstore.Revision, error) {
			must.Equal(s, "the life that is replaced", now.UID, old.UID)
			return &zkstore.Revision{Request: newRequest(7), NewLife: true}, nil
		}))
		now := must.Get(store.Snapshot(s.Context(), "job", nil))(s)
		must.Equal(s, "a new life, and its number", []any{now.UID != old.UID, now.Run}, []any{true, 2})
		must.Equal(s, "the migrations", len(must.Get(store.Migrations(s.Context(), "job"))(s)), 0)
	})
}

// A request that is made again starts at the same version, so that alone cannot tell.
func TestARevisionIsDecidedAgainIfTheNameWasMadeAgainMeanwhile(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		for _, newLife := range []bool{false, true} {
			must.Succeed(s, store.DeleteRequest(s.Context(), "job"))
			lives := []string{put(s, store, "job").UID}
			var seen []string
			must.Succeed(s, store.ReviseRequest(s.Context(), "job", func(now zkstore.Snapshot) (*zkstore.Revision, error) {
				seen = append(seen, now.UID)
				if len(seen) == 1 {
					must.Succeed(s, store.DeleteRequest(s.Context(), "job"))
					lives = append(lives, put(s, store, "job").UID)
				}
				return &zkstore.Revision{Request: newRequest(7), NewLife: newLife}, nil
			}))
			must.Equal(s, "the lives that were decided on", seen, lives)
		}
	})
}
