package job

import (
	"testing"

	"github.com/heddle/heddle/test/support/formattest"
)

func TestFieldsThatOutliveABuildAreKept(t *testing.T) {
	formattest.Keep(t, map[string]any{"task": detail{}, "job": jobState{}, "lasting": lastingState{}})
}
