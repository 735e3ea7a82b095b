//go:build linux

// Recovery times the way back to training after a fault, under Heddle on both clusters, under
// torchrun, and under a sketch of the least that a restart can cost. docs/performance.md gives the method.
//
//	main.go       flags, the clusters, and the order of the rows
//	job.go        a job as the machine sees it: its ranks' stamps
//	heddle.go, peers.go
//	              the launchers
//	rank.go, machine.go, standbys.go, kills.go, weights.go
//	              the rows
//	report.go     tables and targets
//	workloads     the training scripts
package main

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/test/rig"
)

//go:embed workloads/*.py
var workloads embed.FS

// A row is one part of the benchmark. It adds its tables to the report.
type row struct {
	name    string
	measure func(*bench, context.Context) error
}

// The machines are killed last, since that may leave the cluster the worse for it.
var rows = []row{
	{"rank", (*bench).killRanks},
	{"standbys", (*bench).weighStandbys},
	{"kills", (*bench).keepKilling},
	{"weights", (*bench).compareWeights},
	{"machine", (*bench).killMachines},
}

type options struct {
	rows, clusters, commands, faults []string
	memory                           string
	python, heddle, out              string
	kills, machineKills              int
	rest, turns, length, interval    time.Duration
	apart, gpu, unisolated           bool
}

func parseFlags() options {
	o := options{clusters: []string{embedded, hadoop}, commands: slices.Clone(commandNames), faults: []string{killed, frozen}}
	for _, r := range rows {
		o.rows = append(o.rows, r.name)
	}
	for name, list := range map[string]*[]string{"rows": &o.rows, "clusters": &o.clusters, "commands": &o.commands, "faults": &o.faults} {
		flag.Func(name, "some of "+strings.Join(*list, ","), benchkit.SomeOf(list))
	}
	flag.StringVar(&o.python, "python", "python3", "a Python with torch, transformers and accelerate")
	flag.StringVar(&o.heddle, "heddle", "bin/heddle", "Heddle's binary")
	flag.StringVar(&o.out, "out", "dist/bench", "the folder for recovery.md and recovery.json")
	flag.StringVar(&o.memory, "hadoop-memory", "6Gi", "of a task on Hadoop, whose limit on address space must have room for standbys too")
	flag.IntVar(&o.kills, "kills", 3, "row rank: kills for each cell")
	flag.DurationVar(&o.rest, "rest", 12*time.Second, "row rank: how long a job of Heddle's trains, at least, between two kills")
	flag.DurationVar(&o.turns, "turns", 90*time.Second, "row standbys: how long it measures on each cluster")
	flag.DurationVar(&o.length, "length", 10*time.Minute, "row kills: how long each job runs")
	flag.DurationVar(&o.interval, "interval", 30*time.Second, "row kills: the time between two kills")
	flag.BoolVar(&o.apart, "apart", false, "row kills: run each job alone, and the undisturbed one for the whole length")
	flag.IntVar(&o.machineKills, "machine-kills", 2, "row machine: faults for each cell")
	flag.BoolVar(&o.gpu, "gpu", false, "train with NCCL, both ranks in one task on one GPU; needs -clusters embedded")
	flag.BoolVar(&o.unisolated, "unisolated", false, "use no network namespace, though PyTorch's store listens on every interface")
	flag.Parse()
	return o
}

func (o options) check() error {
	switch {
	case min(o.kills, o.machineKills) < 1:
		return fmt.Errorf("-kills is %d and -machine-kills %d; both must be at least 1", o.kills, o.machineKills)
	case o.gpu && slices.Contains(o.clusters, hadoop):
		return errors.New("-gpu needs -clusters embedded, since the Hadoop cluster has no real GPUs")
	case o.turns < 2*round:
		return fmt.Errorf("-turns is %v; it must be at least %v", o.turns, 2*round)
	case o.interval < time.Second || o.length < o.interval:
		return fmt.Errorf("-interval is %v and -length %v; the first must be from 1s to the second", o.interval, o.length)
	}
	return nil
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
	if err := o.check(); err != nil {
		return err
	}
	if benchkit.IsIsolated() {
		if err := benchkit.SetUpNamespace(); err != nil {
			return err
		}
		return measure(ctx, o)
	}
	if slices.Contains(o.clusters, hadoop) { // Nothing can be downloaded from inside the namespace.
		if err := errors.Join(rig.Prerequisites(), rig.Fetch(ctx, rig.DefaultVersion)); err != nil {
			return err
		}
	}
	if o.unisolated {
		return measure(ctx, o)
	}
	return benchkit.RerunIsolated(ctx)
}

// bench is the clusters, and what has been measured on them.
type bench struct {
	options
	dir string
	// torchrun is the path of that program.
	torchrun string
	// hadoop is nil unless that cluster is wanted.
	hadoop  *rig.Cluster
	servers []*heddle
	jobs    int
	report  report
}

func measure(ctx context.Context, o options) (err error) {
	b := &bench{options: o}
	// Nodes that work under /tmp share a folder there, with its locks, as separate machines never do.
	b.dir, err = os.MkdirTemp("/var/tmp", "heddle-recovery")
	if err != nil {
		return err
	}
	err = b.setUp(ctx)
	if err == nil {
		err = b.measureRows(ctx)
	}
	err = errors.Join(err, b.tearDown())
	if err != nil {
		return fmt.Errorf("%w\nThe logs are in %s", err, b.dir)
	}
	return errors.Join(os.RemoveAll(b.dir), b.report.verdict())
}

// measureRows goes on after a row has failed, since the others take long to repeat.
func (b *bench) measureRows(ctx context.Context) (failures error) {
	for _, r := range rows {
		if !slices.Contains(b.rows, r.name) || ctx.Err() != nil {
			continue
		}
		log.Printf("row %s, at load %.1f", r.name, benchkit.LoadAverage())
		if err := r.measure(b, ctx); err != nil {
			log.Printf("row %s has failed: %v", r.name, err)
			failures = errors.Join(failures, fmt.Errorf("row %s: %w", r.name, err))
		}
	}
	return errors.Join(failures, ctx.Err(), b.report.publish(os.Stdout, b.out))
}

// describeLibraries prints the versions, and then where torchrun is: an environment that borrows
// PyTorch from another has none of its own.
const describeLibraries = `import sys
from importlib.metadata import distribution, version
print("Python", sys.version.split()[0] + ", PyTorch", version("torch") + ", Transformers", version("transformers"))
print(next(file.locate().resolve() for file in distribution("torch").files if file.name == "torchrun"))`

func (b *bench) setUp(ctx context.Context) (err error) {
	for _, program := range []*string{&b.python, &b.heddle} {
		found, err := exec.LookPath(*program)
		if err != nil {
			return err
		}
		*program, err = filepath.Abs(found)
		if err != nil {
			return err
		}
	}
	output, err := exec.CommandContext(ctx, b.python, "-c", describeLibraries).CombinedOutput()
	if err != nil {
		return fmt.Errorf("-python %s lacks a library: %w\n%s", b.python, err, output)
	}
	var libraries string
	libraries, b.torchrun, _ = strings.Cut(strings.TrimSpace(string(output)), "\n")
	b.report.Conditions = fmt.Sprintf("%d cores (%s), load %.1f at the start; %s; Hadoop %s, with tasks of %s.",
		runtime.NumCPU(), runtime.GOARCH, benchkit.LoadAverage(), libraries, rig.DefaultVersion, b.memory)
	scripts, _ := fs.Sub(workloads, "workloads") // The name is valid.
	if err := os.CopyFS(b.script(""), scripts); err != nil {
		return err
	}
	if slices.Contains(b.clusters, hadoop) {
		b.hadoop, err = rig.Up(ctx, filepath.Join(b.dir, "rig"), rig.Options{})
		if err != nil {
			return err
		}
	}
	for _, cluster := range b.clusters {
		server, err := b.startHeddle(ctx, cluster)
		if err != nil {
			return err
		}
		b.servers = append(b.servers, server)
	}
	return nil
}

func (b *bench) tearDown() error {
	for _, server := range b.servers {
		server.close()
	}
	if b.hadoop == nil {
		return nil
	}
	return b.hadoop.Down()
}

func (b *bench) script(name string) string { return filepath.Join(b.dir, "workloads", name) }
