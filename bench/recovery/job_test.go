//go:build linux

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

func TestARecoveryEndsWithTheFirstStepOfTheLastNewRank(t *testing.T) {
	old := map[int]stamp{0: {pid: 10}, 1: {pid: 11}, 2: {pid: 12}}
	for name, c := range map[string]struct {
		// Each stamp is a process, its rank and its world.
		stamps [][3]int
		// want has the place of each rank's stamp.
		want map[int]int
	}{
		"a survivor's last steps do not count": {[][3]int{{10, 0, 3}, {11, 1, 3}, {12, 2, 3}}, nil},
		"nor does a part of the world":         {[][3]int{{20, 0, 2}, {20, 0, 2}}, nil},
		"the world may be smaller":             {[][3]int{{10, 0, 3}, {21, 1, 2}, {21, 1, 2}, {20, 0, 2}, {20, 0, 2}}, map[int]int{0: 3, 1: 1}},
		"a start that fails is passed over":    {[][3]int{{20, 0, 2}, {30, 0, 2}, {31, 1, 2}}, map[int]int{0: 1, 1: 2}},
	} {
		var stamps []stamp
		for place, s := range c.stamps {
			stamps = append(stamps, stamp{pid: s[0], rank: s[1], world: s[2], step: place})
		}
		var got map[int]int
		if ranks := nextRanks(stamps, old); ranks != nil {
			got = map[int]int{0: ranks[0].step, 1: ranks[1].step}
		}
		must.Equal(t, name, got, c.want)
	}
}

func TestStepsThatAreDoneAgainCountOnce(t *testing.T) {
	j := &job{}
	for second, step := range []int{1, 2, 3, 2, 3, 4} {
		j.stamps = append(j.stamps, stamp{at: time.Unix(int64(second), 0), step: step})
	}
	must.Equal(t, "the steps", []int{j.stepAt(time.Unix(3, 0)), j.stepAt(time.Unix(5, 0))}, []int{3, 4})
}

func TestThePaceLeavesOutRestarts(t *testing.T) {
	j := &job{}
	for _, s := range [][3]int{{0, 10, 0}, {1, 11, 1}, {2, 10, 0}, {50, 20, 0}, {52, 20, 0}} {
		j.stamps = append(j.stamps, stamp{at: time.Unix(int64(s[0]), 0), pid: s[1], rank: s[2]})
	}
	must.Equal(t, "the pace", j.pace(), 0.5)
}

func TestFiguresAndVerdicts(t *testing.T) {
	must.Equal(t, "a spread", spread([]float64{0.1234, 1234.5, 12.34}), "12.3 (0.123–1234)")
	mean, margin := meanWithin([]float64{-1, 0, 1, 2})
	must.Equal(t, "a mean", fmt.Sprintf("%.2f ± %.2f", mean, margin), "0.50 ± 2.05")
	var r report
	must.Equal(t, "a target that holds", r.judge("12", true, "≥ 10"), "12 (holds: ≥ 10)")
	must.Succeed(t, r.verdict())
	must.Equal(t, "one that does not", r.judge("9", false, "≥ 10"), "9 (**misses** ≥ 10)")
	must.Equal(t, "the run fails", r.verdict() != nil, true)
}
