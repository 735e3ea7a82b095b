//go:build linux

package main

import (
	"encoding/xml"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestHeddleIsJudgedAgainstTheBetterPeerAndTheBareAM(t *testing.T) {
	r := newReport(conditions{}, samples{
		start48: {heddleName: {7, 5, 6, 90}, bareName: {5}, skeinName: {26, 30, 20}, yarnServiceName: {39}},
		gang:    {heddleName: {2}},
		memory:  {skeinName: {150}},
	})
	must.Contain(t, r.table(),
		"| Start 48 tasks (s) | 6.5 (5–90) | 5 (5–5) | 26 (20–30) | 39 (39–39) | 4 (≥ 3.5) | 1.3 (misses ≤ 1.25) |",
		"| Restart a gang of 48 (s) | 2 (2–2) |  |  |  | 13 (misses ≥ 20) |  |",
		"| AM memory, 48 tasks (MiB) |  |  | 150 (150–150) |  |  |  |",
	)
	var chart struct {
		Rectangles []struct{} `xml:"rect"`
	}
	must.Succeed(t, xml.Unmarshal([]byte(r.chart()), &chart))
	must.Equal(t, "the rectangles, a background and 6 bars", len(chart.Rectangles), 1+6)
}
