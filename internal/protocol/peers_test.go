package protocol

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func manyPeers(count int) (peers Peers) {
	for i := range count {
		peers.Tasks = append(peers.Tasks, Peer{
			Role: "worker", Index: i, Rank: &i, Host: fmt.Sprintf("node%04d", i/8), IP: fmt.Sprintf("10.0.%d.%d", i/2048, i/8%256),
			GPUs: []int{i % 8}, Ports: map[string][]int{"data": {20000 + i*7919%10007}},
		})
	}
	return peers
}

func TestPeersSurviveTheWire(t *testing.T) {
	for _, peers := range []Peers{{}, manyPeers(1000), {Tasks: []Peer{{Role: "two\nlines", Host: "n1"}}}} {
		sent := peers.Files()
		must.Match(t, "the files", must.Get(UnpackPeers(sent.Pack()))(t), sent)
	}
}

func TestAPeerCostsFewBytesOnTheWire(t *testing.T) {
	const count, limit = 10_000, 16
	if each := len(manyPeers(count).Files().Pack()) / count; each > limit {
		t.Errorf("a peer takes %d bytes, want at most %d", each, limit)
	}
}

func TestTheVersionOfPeersFollowsFromTheirContent(t *testing.T) {
	restarted := manyPeers(3)
	restarted.RestartCount++
	version := manyPeers(3).Files().Version
	must.Equal(t, "the same list's version", manyPeers(3).Files().Version, version)
	for _, other := range []Peers{manyPeers(2), restarted} {
		if other.Files().Version == version {
			t.Errorf("%+v has the version of another list", other)
		}
	}
}

func TestCutPeersAreRefused(t *testing.T) {
	packed := manyPeers(3).Files().Pack()
	for length := range packed {
		if _, err := UnpackPeers(packed[:length]); err == nil {
			t.Errorf("%d of %d bytes were accepted", length, len(packed))
		}
	}
}
