//go:build linux

// Launch times Heddle against Skein, YARN Service and a bare ApplicationMaster, on
// one real Hadoop cluster. docs/performance.md gives the method.
//
//	main.go       flags, and the order of the scenarios
//	scenario.go   what is done to a job, and what is timed
//	job.go        a job as the machine sees it: stamps and processes
//	heddle.go, skein.go, yarnservice.go, bare.go
//	              the contenders
//	report.go     medians, ratios and targets
//	chart.go      the same as a picture
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/yarn"
)

type options struct {
	contenders, rows []string
	repeats, extra   int
	bin, out, rig    string
	unisolated       bool
}

func parseFlags() options {
	o := options{contenders: contenderNames, rows: rowNames()}
	flag.Func("contenders", "some of "+strings.Join(o.contenders, ","), benchkit.SomeOf(&o.contenders))
	flag.Func("rows", "some of "+strings.Join(o.rows, ","), benchkit.SomeOf(&o.rows))
	flag.IntVar(&o.repeats, "repeats", 5, "rounds, in each of which every contender runs every scenario")
	flag.IntVar(&o.extra, "extra", 2, "further runs a round for Heddle and the bare AM, whose times differ by less than a heartbeat")
	flag.StringVar(&o.bin, "bin", "bin/bench", "the folder with the binaries heddle, bare and task")
	flag.StringVar(&o.out, "out", "dist/bench", "the folder for launch.json and launch.svg")
	flag.StringVar(&o.rig, "rig", "", "use the cluster that runs in this folder, in place of a new one")
	flag.BoolVar(&o.unisolated, "unisolated", false, "use no network namespace, though the AMs of Skein and YARN Service listen on every interface")
	flag.Parse()
	return o
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if o.repeats < 1 {
		return fmt.Errorf("-repeats is %d; it must be at least 1", o.repeats)
	}
	if benchkit.IsIsolated() {
		if err := benchkit.SetUpNamespace(); err != nil {
			return err
		}
		return measure(ctx, o)
	}
	// Nothing can be downloaded from inside the namespace.
	if err := install(ctx, o.contenders); err != nil {
		return err
	}
	hasPeers := slices.ContainsFunc(o.contenders, isPeer)
	switch {
	case o.unisolated, o.rig != "" && (!hasPeers || benchkit.HasOnlyLoopback()):
		return measure(ctx, o)
	case o.rig != "":
		return errors.New("the peers' AMs listen on every interface: leave out -rig, or run it and the benchmark in one network namespace")
	}
	return benchkit.RerunIsolated(ctx)
}

// bench is the cluster, and what has been measured on it.
type bench struct {
	options
	dir     string
	cluster *rig.Cluster
	rm      *yarn.Client
	jobs    int
	samples samples
}

func measure(ctx context.Context, o options) (err error) {
	b := &bench{options: o, samples: samples{}}
	b.bin, err = filepath.Abs(o.bin)
	if err != nil {
		return err
	}
	b.dir, err = os.MkdirTemp("", "heddle-bench")
	if err != nil {
		return err
	}
	report, err := b.onCluster(ctx)
	if err != nil {
		return fmt.Errorf("%w\nThe logs are in %s", err, b.dir)
	}
	err = errors.Join(report.publish(os.Stdout, b.out), os.RemoveAll(b.dir))
	if err == nil && strings.Contains(report.table(), misses) {
		err = errors.New("a target was missed")
	}
	return err
}

func (b *bench) onCluster(ctx context.Context) (_ report, err error) {
	if b.rig != "" {
		b.cluster, err = rig.Attach(b.rig)
	} else {
		b.cluster, err = rig.Up(ctx, filepath.Join(b.dir, "rig"), rig.Options{})
	}
	if err != nil {
		return report{}, err
	}
	if b.rig == "" {
		defer func() { err = errors.Join(err, b.cluster.Down()) }()
	}
	b.rm, err = yarn.NewClient(yarn.Config{URLs: b.cluster.RMURLs()})
	if err != nil {
		return report{}, err
	}
	info, err := b.rm.Info(ctx)
	if err != nil {
		return report{}, err
	}
	contenders := map[string]contender{}
	for _, name := range b.contenders {
		contenders[name], err = openers[name](ctx, b)
		if err != nil {
			return report{}, fmt.Errorf("set up %s: %w", name, err)
		}
		defer contenders[name].close()
	}
	c := conditions{Hadoop: info.HadoopVersion, Architecture: runtime.GOARCH, Cores: runtime.NumCPU(), LoadBefore: benchkit.LoadAverage()}
	if err := b.rounds(ctx, contenders); err != nil {
		return report{}, err
	}
	c.LoadAfter = benchkit.LoadAverage()
	return newReport(c, b.samples), nil
}

// rounds runs the scenarios in a new order each time, so that no contender has the
// colder JVMs or the same predecessor.
func (b *bench) rounds(ctx context.Context, contenders map[string]contender) error {
	for _, name := range b.contenders {
		if err := b.try(ctx, name, contenders[name], warmUp); err != nil {
			return err
		}
	}
	plan := b.plan()
	for round := range b.repeats {
		log.Printf("round %d of %d, load %.1f", round+1, b.repeats, benchkit.LoadAverage())
		rand.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
		for _, turn := range plan {
			if err := b.try(ctx, turn.contender, contenders[turn.contender], turn.scenario); err != nil {
				return err
			}
		}
	}
	return nil
}
