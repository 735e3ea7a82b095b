// Command fairscheduler drives Heddle's scheduler and Hadoop's FairScheduler with
// the same steady load, and prints a Markdown table of allocations per CPU-second.
// It fails if Heddle is not ten times as fast, or if idle queues and applications
// slow it by a tenth.
//
//	go run ./bench/fairscheduler [-warm-up SECONDS] [-seconds SECONDS]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/hadooppeer"
)

const (
	leastSpeedUp = 10
	mostSlowdown = 0.10
)

func main() {
	warmUp := flag.Float64("warm-up", 10, "CPU-seconds for which Hadoop runs each load before it is timed")
	seconds := flag.Float64("seconds", 5, "CPU-seconds for which each load is timed")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *warmUp, *seconds)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fairscheduler:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, warmUp, seconds float64) error {
	if warmUp <= 0 || seconds <= 0 {
		return fmt.Errorf("-warm-up is %g and -seconds is %g; both must be above 0", warmUp, seconds)
	}
	classPath, err := rig.HadoopClassPath(ctx)
	if err != nil {
		return err
	}
	var scenes []hadooppeer.Scene
	for _, l := range loads {
		scenes = append(scenes, l.scene(warmUp, seconds))
	}
	outcomes, err := hadooppeer.Play(ctx, classPath, scenes, "-Xms1g", "-Xmx1g")
	if err != nil {
		return err
	}

	fmt.Println("| Queues | Hadoop | Heddle | Ratio | Slowdown from idle queues and applications |")
	fmt.Println("|---|--:|--:|--:|--:|")
	var misses []error
	for i, l := range loads {
		hadoop := outcomes[i].Rate
		if hadoop == 0 {
			return fmt.Errorf("%s: Hadoop granted nothing %s", l.name, outcomes[i].Refusal)
		}
		rate, slowdown, err := compare(scenes[i], l.withIdle(scenes[i]))
		if err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		fmt.Printf("| %s | %.0f | %.0f | %.0f | %+.1f%% |\n", l.name, hadoop, rate, rate/hadoop, 100*slowdown)
		if rate < leastSpeedUp*hadoop || slowdown >= mostSlowdown {
			misses = append(misses, fmt.Errorf("%s: want a ratio of %d and a slowdown under %.0f%%", l.name, leastSpeedUp, 100*mostSlowdown))
		}
	}
	return errors.Join(misses...)
}

// compare times the two scenes in alternating short turns and takes medians, so
// that whatever else the machine does falls on both alike.
func compare(plain, withIdle hadooppeer.Scene) (rate, slowdown float64, err error) {
	const turns = 15
	var rates, slowdowns []float64
	for range turns {
		var pair [2]float64
		for i, scene := range []hadooppeer.Scene{plain, withIdle} {
			pair[i], err = measure(scene, scene.Churn.Seconds/turns)
			if err != nil {
				return 0, 0, err
			}
		}
		rates = append(rates, pair[0])
		slowdowns = append(slowdowns, pair[0]/pair[1]-1)
	}
	return benchkit.Median(rates), benchkit.Median(slowdowns), nil
}
