//go:build linux

// Scale measures how Heddle's costs grow with a job's tasks, and with the number of
// jobs. The AM, the service, the executors' state machine and ZooKeeper are real.
// The ResourceManager, the nodes and the commands are test/simulation's, in real time.
//
// Each measurement has a process of its own, so that none inherits another's heap.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"

	"github.com/heddle/heddle/test/rig"
)

// scenario is one way to grow. The growth is that from its first size to its second.
type scenario struct {
	name  string
	sizes []int
	play  func(c *cluster, size int) ([]figure, error)
	nodes func(size int) int
}

// figure is one thing measured. Limit, unless 0, is the most that it may grow.
type figure struct {
	Name  string
	Value float64
	Limit float64
}

func main() {
	log.SetFlags(log.Ltime)
	scenarios := []*scenario{
		{"tasks", []int{1000, 10_000, 50_000}, oneJob, func(tasks int) int { return tasks/nodeGPUs + 1 }},
		{"frameworks", []int{100, 1000}, manyJobs, func(int) int { return 1000 }},
	}
	for _, s := range scenarios {
		flag.Func(s.name, fmt.Sprintf("numbers of %s, with commas between, or none (default %v)", s.name, s.sizes), s.setSizes)
	}
	repeats := flag.Int("repeats", 3, "runs of each size")
	zooKeeper := flag.String("zookeeper", "", "measure one size on this ensemble, in this process, and print JSON")
	profile := flag.String("cpuprofile", "", "with -zookeeper, write a CPU profile here")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *zooKeeper != "" {
		err = measureOne(ctx, scenarios, *zooKeeper, *profile)
	} else {
		err = measureAll(ctx, scenarios, max(*repeats, 1))
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (s *scenario) setSizes(text string) error {
	s.sizes = nil
	if text == "none" {
		return nil
	}
	for word := range strings.SplitSeq(text, ",") {
		size, err := strconv.Atoi(word)
		if err != nil || size < 1 {
			return fmt.Errorf("%q is not a positive number", word)
		}
		s.sizes = append(s.sizes, size)
	}
	return nil
}

func measureAll(ctx context.Context, scenarios []*scenario, repeats int) (missed error) {
	for _, s := range scenarios {
		if len(s.sizes) == 0 {
			continue
		}
		runs, err := s.measure(ctx, repeats)
		if err != nil {
			return err
		}
		table := s.table(runs)
		fmt.Println(table)
		if strings.Contains(table, misses) {
			missed = errors.New("a target was missed")
		}
	}
	return missed
}

// measure returns the figures by size and run.
func (s *scenario) measure(ctx context.Context, repeats int) (runs [][][]figure, err error) {
	dir, err := os.MkdirTemp("", "heddle-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	ensemble, err := rig.Up(ctx, dir, rig.Options{ZooKeeperOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, ensemble.Down()) }()
	servers := strings.Join(ensemble.ZooKeeperHosts(), ",")
	// A cold ZooKeeper would make the smallest size look costly, and so growth look small.
	if _, err := s.inChild(ctx, servers, s.sizes[0]); err != nil {
		return nil, err
	}
	runs = make([][][]figure, len(s.sizes))
	for range repeats {
		for i, size := range s.sizes {
			figures, err := s.inChild(ctx, servers, size)
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], figures)
		}
	}
	return runs, nil
}

func (s *scenario) inChild(ctx context.Context, zooKeeper string, size int) (figures []figure, err error) {
	load, _ := os.ReadFile("/proc/loadavg") // It is only a note beside the figures.
	log.Printf("%d %s, load %.4s", size, s.name, load)
	child := exec.CommandContext(ctx, "/proc/self/exe", "-zookeeper", zooKeeper, "-tasks=none", "-frameworks=none", "-"+s.name, strconv.Itoa(size))
	// All simulated executors queue for the World's one mutex, and Go 1.26 walks the
	// whole queue to shrink the stack of each.
	child.Env = append(os.Environ(), "GODEBUG=gcshrinkstackoff=1")
	child.Stderr = os.Stderr
	output, err := child.Output()
	if err != nil {
		return nil, fmt.Errorf("%d %s: %w", size, s.name, err)
	}
	return figures, json.Unmarshal(output, &figures)
}

func measureOne(ctx context.Context, scenarios []*scenario, zooKeeper, profile string) error {
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	for _, s := range scenarios {
		if len(s.sizes) != 1 {
			continue
		}
		c, err := newCluster(ctx, zooKeeper, s.nodes(s.sizes[0]))
		if err != nil {
			return err
		}
		figures, err := s.play(c, s.sizes[0])
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(figures)
	}
	return errors.New("-zookeeper needs one number in -tasks or in -frameworks")
}
