package hdfs_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

// relay stands before the NameNode, and can drop its connections as a restart does.
type relay struct {
	sync.Mutex
	accepted []net.Conn
}

func startRelay(t *testing.T, target string) (*relay, string) {
	r, listener := &relay{}, must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	context.AfterFunc(t.Context(), func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			r.Lock()
			r.accepted = append(r.accepted, near)
			r.Unlock()
			for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
				go func() {
					_, _ = io.Copy(to, from)
					to.Close()
				}()
			}
		}
	}()
	return r, listener.Addr().String()
}

// drop returns how many connections there have been since the last drop.
func (r *relay) drop() int {
	r.Lock()
	defer r.Unlock()
	dropped := len(r.accepted)
	for _, conn := range r.accepted {
		conn.Close()
	}
	r.accepted = nil
	return dropped
}

func TestATreeKeepsItsConnectionsAndReplacesLostOnes(t *testing.T) {
	_, dir := scratch(t)
	relay, address := startRelay(t, rig.Shared(t).NameNodeAddress())
	ctx, tree := t.Context(), open(t, hdfs.Config{Address: address}).Tree(dir)
	defer tree.Close()
	entry := outputs.Entry{Name: "a", Mode: outputs.Regular, Size: 1, Modified: 1}
	const files = 10
	for range files {
		must.Succeed(t, tree.Create(ctx, entry, strings.NewReader("1")))
	}
	must.Equal(t, "there are fewer connections than files", relay.drop() < files, true)

	must.Succeed(t, tree.Create(ctx, entry, strings.NewReader("2")))
	relay.drop()
	must.Succeed(t, tree.Rename(ctx, "a", "b"))
	relay.drop()
	file := must.Get(tree.Open(ctx, "b", 0))(t)
	defer file.Close()
	must.Equal(t, "the content", string(must.Get(io.ReadAll(file))(t)), "2")
}
