package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// Config describes a World.
type Config struct {
	Seed     uint64
	Nodes    int
	NodeSize yarn.Resource
	Servers  int
	// QueueMax, unless zero, caps the GPUs of the one queue.
	QueueMax int64
	// CapacityScheduler makes an ask that exceeds the headroom block all behind it. See isBlocked.
	CapacityScheduler bool
	Settings          protocol.Settings
	// Connect opens a session on the store. The default is a store in memory.
	Connect func(ctx context.Context) (zkstore.Backend, error)
	// Unchecked leaves out the checks, which read the store after every write.
	Unchecked bool
	// PatientRM bears with a silent node for Hadoop's ten minutes.
	PatientRM bool
	// TornSaves makes every operation of an AM's save a write of its own.
	TornSaves bool
	// EmbeddedRM treats a failed attempt's containers as the embedded cluster does. See takeBack.
	EmbeddedRM bool
	// Sabotage breaks a rule of the design, to show that the checks can fail.
	Sabotage Sabotage
	// Log receives Heddle's own logs. It may be nil.
	Log io.Writer
}

// Sabotage is a rule to break.
type Sabotage int

// The rules that can be broken.
const (
	// NoFencing lets a superseded AM write.
	NoFencing Sabotage = iota + 1
	// ActBeforeSaving tells an AM that its save is done while it is still on its way.
	ActBeforeSaving
)

// World is a cluster with Heddle on it.
type World struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	began  time.Time
	log    *logrus.Logger
	memory *storetest.Memory
	// Store is a view of the store that meets no faults.
	Store   *zkstore.Store
	running sync.WaitGroup

	// mu guards all that follows, and all that it leads to. It is never held while
	// time passes.
	mu        sync.Mutex
	rm        resourceManager
	nodes     []*node
	servers   []*server
	listeners map[string]*listener
	// lossRate is the chance that a call is lost, repeated or late, and crashRate
	// that a process dies between a write and what follows it.
	lossRate, crashRate float64
	programs            map[string]*program
	checks              checks
	trace               []string
}

// New starts a World. Close ends it.
func New(config Config) (*World, error) {
	w := &World{
		config: config, began: time.Now(), log: logrus.New(), memory: storetest.NewMemory(),
		listeners: map[string]*listener{}, programs: map[string]*program{},
		rm:     resourceManager{apps: map[string]*application{}, hosts: map[string]*node{}},
		checks: checks{allocated: map[string]bool{}, runs: map[string]bool{}, lastWriter: map[yarn.ApplicationID]int{}, unfinished: map[string]bool{}},
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.log.SetOutput(config.Log)
	if config.Log == nil {
		w.log.SetOutput(io.Discard)
		w.log.SetLevel(logrus.PanicLevel)
	}
	if config.Connect == nil {
		w.config.Connect = func(context.Context) (zkstore.Backend, error) { return w.memory.Connect(), nil }
	}
	backend, err := w.config.Connect(w.ctx)
	if err != nil {
		return nil, err
	}
	w.Store, err = zkstore.Open(w.ctx, backend)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range config.Nodes {
		n := &node{host: fmt.Sprintf("node%05d", i), rack: fmt.Sprintf("/rack%d", i/2), containers: map[string]*container{}}
		w.nodes = append(w.nodes, n)
		w.rm.hosts[n.host] = n
	}
	for i := range config.Servers {
		w.servers = append(w.servers, &server{url: fmt.Sprintf("http://server%d", i)})
		w.startServer(w.servers[i])
	}
	return w, nil
}

// Close ends every process of the World, and waits for them.
func (w *World) Close() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.running.Wait()
	w.Store.Close()
}

// Trace lists what has happened to processes, containers and nodes.
func (w *World) Trace() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.trace, "\n")
}

func (w *World) note(format string, args ...any) {
	if !w.config.Unchecked {
		w.trace = append(w.trace, fmt.Sprintf("%11.6f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

// after runs an event under the lock once the time has passed.
func (w *World) after(delay time.Duration, event func()) {
	time.AfterFunc(delay, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.ctx.Err() == nil {
			event()
		}
	})
}

// chance is a number in [0, 1) that depends only on the seed, the key and the time.
func (w *World) chance(key ...string) float64 {
	hash := fnv.New64a()
	for _, part := range key {
		_, _ = hash.Write([]byte(part)) // A hash takes all.
	}
	x := hash.Sum64() ^ w.config.Seed*0x9e3779b97f4a7c15 ^ uint64(time.Since(w.began))*0xd1342543de82ef95
	for _, odd := range []uint64{0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xbf58476d1ce4e5b9} {
		x = (x ^ x>>31) * odd
	}
	return float64(x>>11) / (1 << 53)
}

// between is a duration from low to high, drawn as chance is.
func (w *World) between(low, high time.Duration, key ...string) time.Duration {
	return low + time.Duration(w.chance(append(key, "duration")...)*float64(high-low))
}
