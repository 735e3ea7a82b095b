package yarn

import "testing"

func TestEveryProgressAndPulseSurviveTheRMsArithmetic(t *testing.T) {
	for step := range progressSteps + 1 {
		want := float32(float64(step) / progressSteps)
		for heartbeat := range int32(maxPulse + 1) {
			sent := withPulse(want, heartbeat)
			percent := min(sent, 1) * 100 // Hadoop reckons in float32 too.
			progress, pulse := splitPulse(float64(percent) / 100)
			if progress != want || pulse != int(heartbeat)%maxPulse+1 {
				t.Fatalf("heartbeat %d at progress %v came back as pulse %d at %v", heartbeat, want, pulse, progress)
			}
		}
	}
}
