package zkstore

import (
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

func TestFormerKeysOutlastTheirApplicationsForAWhile(t *testing.T) {
	ring, now := newKeyring("a secret of enough bytes"), time.Now()
	running := holder{Job: "job", UID: "1", Application: "application_1_0001", Master: MasterWithLogins}
	ring.withdraw([]holder{running})
	ring.withdraw([]holder{running})
	must.Equal(t, "the holders after two changes", ring.holders(), []holder{running})

	ring.release([]holder{running}, now)
	must.Equal(t, "the shared logins", len(ring.masters()), 1)
	must.Equal(t, "the applications that are still recognised", ring.FormerKeys[0].Applications, []string{running.Application})
	must.Equal(t, "the keys go early", ring.release(nil, now.Add(keyGrace/2)), false)
	ring.release(nil, now.Add(2*keyGrace))
	must.Equal(t, "the former keys", len(ring.FormerKeys), 0)
}
