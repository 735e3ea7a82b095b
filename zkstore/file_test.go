package zkstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

func TestFileServesOneProcessAndForgetsItsSession(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "new", "store.db")
	store := must.Get(zkstore.Open(t.Context(), openFile(t, path)))(t)
	j, _ := running(t, store)
	fails(t, errOf(zkstore.OpenFile(path)), zkstore.ErrLocked, path)
	must.Succeed(t, store.Close())
	fails(t, errOf(store.Request(t.Context(), "job")), zkstore.ErrClosed)
	must.Match(t, "mode", must.Get(os.Stat(path))(t).Mode(), 0o600)

	file := openFile(t, path)
	store = must.Get(zkstore.Open(t.Context(), file))(t)
	must.Match(t, "request", must.Get(store.Request(t.Context(), "job"))(t), j.Request)
	fails(t, errOfPair(file.Get(t.Context(), "/Leader", nil)), zkstore.ErrNotFound)
}

func filledFile(t *testing.T) (content []byte, nodes map[string]string) {
	path := filepath.Join(t.TempDir(), "store.db")
	file := openFile(t, path)
	var ops []zkstore.Op
	for i := range 200 {
		ops = append(ops, create(fmt.Sprint("/node", i), fmt.Sprintf("needle %0100d", i)))
	}
	must.Succeed(t, file.Multi(t.Context(), ops...))
	nodes = dump(t, file, "/")
	must.Succeed(t, file.Close())
	return must.Get(os.ReadFile(path))(t), nodes
}

func TestDamagedFileIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	whole, _ := filledFile(t)
	for name, content := range map[string][]byte{
		"empty":           {},
		"another file":    bytes.Repeat([]byte("not a store\n"), 5000),
		"a short file":    []byte("hello"),
		"cut short":       whole[:5*os.Getpagesize()],
		"a changed value": bytes.ReplaceAll(whole, []byte("needle"), []byte("noodle")),
		"a changed name":  bytes.ReplaceAll(whole, []byte("node77"), []byte("node7z")),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "store.db")
			must.Succeed(t, os.WriteFile(path, content, 0o600))
			fails(t, errOf(zkstore.OpenFile(path)), zkstore.ErrDamaged, path, "backup")
			must.Match(t, "the file is as it was", bytes.Equal(must.Get(os.ReadFile(path))(t), content), true)
		})
	}
}

func TestDamageIsNeverReadAsData(t *testing.T) {
	t.Parallel()
	whole, nodes := filledFile(t)
	random, dir, page := rand.New(rand.NewPCG(5, 6)), t.TempDir(), os.Getpagesize()
	used := len(bytes.TrimRight(whole, "\x00"))/page + 1
	refused := 0
	for round := range 200 {
		// The heads of pages hold the structure. The first two pages are bbolt's
		// commit records, and it takes damage to one for a commit that was cut short.
		content, path := bytes.Clone(whole), filepath.Join(dir, fmt.Sprint(round))
		content[(2+random.IntN(used-2))*page+random.IntN(64)] ^= 1 << random.IntN(8)
		must.Succeed(t, os.WriteFile(path, content, 0o600))
		file, err := zkstore.OpenFile(path)
		if errors.Is(err, zkstore.ErrDamaged) {
			refused++
			continue
		}
		must.Succeed(t, err)
		must.Succeed(t, file.Multi(t.Context(), set("/", "")))
		must.Match(t, fmt.Sprint("nodes in round ", round), dump(t, file, "/"), nodes)
		must.Succeed(t, file.Close())
	}
	if refused == 0 {
		t.Fatal("no damage was found")
	}
}

// A limit on the size of files stands for the disk's. It binds the whole
// process, so this test does not run beside others.
func TestFullDiskLosesNothingAndPasses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	file := openFile(t, path)
	var roomy syscall.Rlimit
	must.Succeed(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	free := func() { must.Succeed(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy)) }
	defer free()
	must.Succeed(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 << 20, Max: roomy.Max}))

	want := map[string]string{"/": ""}
	var op zkstore.Op
	var err error
	for i := 0; err == nil && i < 100; i++ {
		op = create(fmt.Sprint("/", i), noise(100<<10))
		err = file.Multi(t.Context(), op)
		if err == nil {
			want[op.Path] = string(op.Data)
		}
	}
	fails(t, err, nil, path, "free some disk space")
	must.Match(t, "nodes while full", dump(t, file, "/"), want)

	free()
	must.Succeed(t, file.Multi(t.Context(), op))
	want[op.Path] = string(op.Data)
	must.Succeed(t, file.Close())
	must.Match(t, "nodes after a restart", dump(t, openFile(t, path), "/"), want)
}

func TestADeletedRequestLeavesNoTraceInTheFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "store.db")
	file := openFile(t, path)
	must.Succeed(t, file.Multi(t.Context(), create("/Requests", ""), create("/Requests/kept", "stays")))
	before := dump(t, file, "/")
	must.Succeed(t, file.Multi(t.Context(), create("/Requests/job", strings.Repeat("hunter2 ", 50_000))))
	holds := func() bool { return bytes.Contains(must.Get(os.ReadFile(path))(t), []byte("hunter2")) }
	must.Equal(t, "the file holds the request", holds(), true)

	must.Succeed(t, file.Multi(t.Context(), zkstore.Op{Kind: zkstore.OpDelete, Path: "/Requests/job", Version: zkstore.AnyVersion}))
	must.Eventually(t, "the request to go from the file", func() bool { return !holds() })
	must.Succeed(t, file.Close())
	must.Equal(t, "the other nodes", dump(t, openFile(t, path), "/"), before)
}
