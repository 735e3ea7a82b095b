package gpulock

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestALockHasOneHolderWhomOthersCanName(t *testing.T) {
	longest := DeviceOf(0, (rand.Text() + rand.Text())[:48])
	cluster := ClusterOf("key", "/data")
	for _, name := range []Name{longest.TaskLock(), longest.LeaseLock(), NodeLock(strings.Repeat(rand.Text(), 20), 63)} {
		lock := must.Get(name.TryLock(cluster))(t)
		_, err := name.TryLock(cluster)
		must.Equal(t, "a second try is refused", errors.Is(err, ErrHeld), true)
		must.Equal(t, "holders", Holders(name, name+"0"), map[Name]Holder{name: {cluster, os.Getuid(), os.Getpid()}})
		lock.Release()
		must.Equal(t, "holders after the release", len(Holders(name)), 0)
	}
}

func TestAGPUWithoutAUUIDGoesByItsIndex(t *testing.T) {
	const uuid = "GPU-5fb9f1c6-3a1e-7d02-9c4b-0e6f2a8d7b13"
	must.Equal(t, "with a UUID", DeviceOf(3, uuid), uuid)
	for _, text := range []string{"[N/A]", "N/A", "[Unknown Error]", "[GPU is lost]", "", uuid + uuid} {
		must.Equal(t, "with "+text, DeviceOf(3, text), "index-3")
	}
}
