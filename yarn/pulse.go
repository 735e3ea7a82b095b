package yarn

import "math"

// Hadoop's RM tells nobody when it last heard from an AM, but it does report the progress of the
// last heartbeat. So each heartbeat carries a count in digits of the progress that Hadoop's page
// and commands round away. One listing of the applications then shows which AMs the RM still hears.

// ProgressPrecision bounds how far an Application's Progress is from what its AM has reported.
const ProgressPrecision = 1.0 / progressSteps

const (
	// progressSteps is how finely the progress itself is told.
	progressSteps = 10_000
	// A pulse is a whole number of ticks. A float32 holds these exactly enough, even near 1.
	ticksPerStep = 100
	// maxPulse is less than half a step, so that rounding gives the progress back.
	maxPulse = ticksPerStep/2 - 1
)

// withPulse marks a progress between 0 and 1 with the number of its heartbeat.
func withPulse(progress float32, heartbeat int32) float32 {
	steps := math.Round(float64(progress) * progressSteps)
	pulse := float64(uint32(heartbeat)%maxPulse + 1)
	if steps == progressSteps {
		pulse = -pulse // The RM cuts off what exceeds 1.
	}
	return float32((steps + pulse/ticksPerStep) / progressSteps)
}

func splitPulse(reported float64) (progress float32, pulse int) {
	steps := math.Round(reported * progressSteps)
	ticks := math.Round((reported*progressSteps - steps) * ticksPerStep)
	return float32(steps / progressSteps), int(math.Abs(ticks))
}
