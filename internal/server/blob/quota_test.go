package blob

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/test/support/must"
)

const unit = 2 << 20

func overQuota(err error) bool {
	_, ok := errors.AsType[*QuotaError](err)
	return ok
}

func newUploadQuota(t *testing.T, dir string) *UploadQuota {
	return &UploadQuota{Folder: must.Get(OpenFolder(dir))(t), Limit: 3 * unit, Reclaim: func(context.Context, string) error { return nil }}
}

func send(t *testing.T, q *UploadQuota, letter byte, size int64) error {
	content := strings.Repeat(string(letter), unit)
	return q.Put(t.Context(), "alice", fmt.Sprintf("%x", sha256.Sum256([]byte(content))), strings.NewReader(content), size, 10*unit)
}

func TestUploadsThroughTwoServersStayWithinOneQuota(t *testing.T) {
	for _, size := range []int64{unit, -1} {
		dir := t.TempDir()
		servers := []*UploadQuota{newUploadQuota(t, dir), newUploadQuota(t, dir)}
		var taken atomic.Int64
		try := func(letter byte) {
			err := send(t, servers[letter%2], letter, size)
			if err == nil {
				taken.Add(1)
			} else if !overQuota(err) {
				t.Error(err)
			}
		}
		var sending sync.WaitGroup
		for i := range byte(8) {
			sending.Go(func() { try('a' + i) })
		}
		sending.Wait()
		// Uploads that crossed may all have been refused, but they hold no room afterwards.
		for i := range byte(4) {
			try('A' + i)
		}
		must.Equal(t, "the uploads taken", taken.Load(), 3)

		restarted := newUploadQuota(t, dir)
		must.Equal(t, "whether a restarted server refuses", overQuota(send(t, restarted, 'z', size)), true)
		must.Equal(t, "the blobs collected", must.Get(restarted.Folder.Collect(func(string) bool { return false }, time.Now().Add(time.Hour)))(t), 3)
		must.Succeed(t, send(t, restarted, 'z', size))
	}
}

func TestTheSameContentIsCountedOnce(t *testing.T) {
	q := newUploadQuota(t, t.TempDir())
	q.Limit = unit
	var sending sync.WaitGroup
	for range 4 {
		sending.Go(func() {
			if err := send(t, q, 'a', unit); err != nil {
				t.Error(err)
			}
		})
	}
	sending.Wait()
}

func TestOutputsPastAUsersQuotaAreRefusedAndTheRestStay(t *testing.T) {
	folder := must.Get(OpenFolder(t.TempDir()))(t)
	quota := &OutputQuota{Folder: folder, Limit: 2 * unit}
	save := func(user, run, name string, size int) error {
		must.Succeed(t, os.MkdirAll(folder.OutputsDir(run), 0o700))
		entry := outputs.Entry{Name: name, Mode: outputs.Regular, Size: int64(size)}
		return quota.Outputs(user, run).Create(t.Context(), entry, strings.NewReader(strings.Repeat("x", size)))
	}
	must.Succeed(t, save("alice", "first", "a", unit))
	must.Succeed(t, save("alice", "second", "a", unit))
	must.Succeed(t, save("bob", "his", "a", 2*unit))

	quota = &OutputQuota{Folder: folder, Limit: 2 * unit}
	must.Contain(t, fmt.Sprint(save("alice", "second", "a", unit)), "alice has 4MiB of a quota of 4MiB", "delete --outputs")
	must.Equal(t, "the size of what was saved", must.Get(fs.Stat(os.DirFS(folder.OutputsDir("second")), "a"))(t).Size(), unit)
	must.Succeed(t, save("alice", "second", "journal", 100))

	must.Succeed(t, os.RemoveAll(folder.OutputsDir("first")))
	must.Eventually(t, "room", func() bool { return save("alice", "second", "b", unit-leastCost) == nil })
}
