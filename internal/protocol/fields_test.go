package protocol

import (
	"testing"

	"github.com/heddle/heddle/test/support/formattest"
)

func TestFieldsThatOutliveABuildAreKept(t *testing.T) {
	formattest.Keep(t, map[string]any{
		"boot": Boot{}, "master": MasterConfig{}, "location": Location{}, "report": Report{}, "order": Order{}, "peers": Peers{},
	})
}
