// Bare is the least that an ApplicationMaster can do: ask for named hosts, and start
// each container as it is granted. It stores nothing and retries nothing, so its
// times are YARN's own. SIGUSR1 adds a task.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/yarn"
)

// It asks as often as Heddle does while grants are due, and otherwise rests.
const (
	eagerInterval = 20 * time.Millisecond
	idleInterval  = time.Second
)

func main() {
	var (
		scheduler = flag.String("scheduler", "", "host:port of the ResourceManager's scheduler")
		hosts     = flag.String("hosts", "", "the nodes to use in turn, with commas between")
		tasks     = flag.Int("tasks", 0, "how many tasks to start")
		memoryMB  = flag.Int64("memory-mb", 0, "the size of each")
		command   = flag.String("command", "", "what each runs")
	)
	flag.Parse()
	more := make(chan os.Signal, 1)
	signal.Notify(more, syscall.SIGUSR1)
	launch := yarn.LaunchContext{Command: *command}
	ctx, nodes := context.Background(), strings.Split(*hosts, ",")
	tokens, err := credentials.FromEnvironment()
	exitOn(err)
	master, err := yarn.NewIPCMaster(yarn.IPCConfig{Schedulers: []string{*scheduler}, Credentials: tokens})
	exitOn(err)
	_, err = master.Register(ctx, yarn.RegisterRequest{Host: os.Getenv("NM_HOST")})
	exitOn(err)

	for asked, granted := 0, 0; ; {
		var request yarn.AllocateRequest
		for ; asked < *tasks; asked++ {
			request.Asks = append(request.Asks, yarn.Ask{
				ID: int64(asked + 1), Resource: yarn.Resource{MemoryMB: *memoryMB, VCores: 1},
				Hosts: []yarn.Host{{Name: nodes[asked%len(nodes)], Rack: "/default-rack"}},
			})
		}
		news, err := master.Allocate(ctx, request)
		exitOn(err)
		for _, container := range news.Granted {
			go func() { exitOn(master.StartContainer(ctx, container, launch)) }()
		}
		interval := idleInterval
		granted += len(news.Granted)
		if granted < asked {
			interval = eagerInterval
		}
		select {
		case <-more:
			*tasks++
		case <-time.After(interval):
		}
	}
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
