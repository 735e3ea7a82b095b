package livelogs

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// Period is how often a container looks whether its logs have grown.
	Period = 2 * time.Second
	// longestPause is the longest between offers that no server takes.
	longestPause = 16 * time.Second
	offerTimeout = 20 * time.Second
	// lastOfferTimeout bounds the delay of a container's exit.
	lastOfferTimeout = 2 * time.Second
)

// Offerer has the leading server keep a copy of one container's logs. It is not safe for concurrent use.
type Offerer struct {
	Dir tasklog.Dir
	// Address returns that of the container's Source, or "" if it has none.
	Address func() string
	Client  *http.Client
	// Servers lists their URLs, and Authorization is the container's header for them.
	Servers       func() []string
	Authorization string
	// Announce has an offer made at the start. It tells the leader where the Source is, for a
	// container whose status does not.
	Announce bool

	// leader is the server that took the latest offer.
	leader string
}

// Start offers the logs whenever a command's output has grown, until the context ends or stop is called.
func (o *Offerer) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { o.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// run begins with a pause of random length, so that the tasks of a job do not all offer at once,
// nor while they are being launched.
func (o *Offerer) run(ctx context.Context) {
	if o.Announce {
		o.offer(ctx, false)
	}
	var copied []tasklog.File
	for pause := Period + rand.N(Period); pace.Sleep(ctx, pause) == nil; {
		files, _ := listStreams(ctx, o.Dir) // A folder that cannot be read has nothing to offer.
		files = slices.DeleteFunc(files, func(file tasklog.File) bool { return file.Size == 0 || file.Name == tasklog.ExecutorLog })
		if slices.Equal(files, copied) {
			pause = Period
			continue
		}
		reply := o.offer(ctx, false)
		if !reply.Copied {
			pause = min(2*pause, longestPause)
			continue
		}
		copied = files
		pause = max(reply.Pause, Period)
	}
}

// Finish offers the logs once more, after stop has returned. With whole, nothing is added to
// them later. If no server takes them, the leader reads them from the node or its aggregated files.
func (o *Offerer) Finish(whole bool) {
	ctx, cancel := context.WithTimeout(context.Background(), lastOfferTimeout)
	defer cancel()
	o.offer(ctx, whole)
}

func (o *Offerer) offer(ctx context.Context, whole bool) protocol.LogsTaken {
	offer := protocol.LogsOffer{Address: o.Address(), Node: net.JoinHostPort(os.Getenv("NM_HOST"), os.Getenv("NM_HTTP_PORT")), Whole: whole}
	servers := slices.DeleteFunc(slices.Clone(o.Servers()), func(server string) bool { return server == o.leader })
	if o.leader != "" {
		servers = slices.Insert(servers, 0, o.leader)
	}
	for _, server := range servers {
		if reply, err := o.post(ctx, server, offer); err == nil && reply.Copied {
			o.leader = server
			return reply
		}
	}
	return protocol.LogsTaken{}
}

func (o *Offerer) post(ctx context.Context, server string, offer protocol.LogsOffer) (reply protocol.LogsTaken, err error) {
	ctx, cancel := context.WithTimeout(ctx, offerTimeout)
	defer cancel()
	body, _ := json.Marshal(offer) // It holds only strings and a flag.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(server, "/")+protocol.LogsPath, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Authorization", o.Authorization)
	request.Header.Set("Content-Type", "application/json")
	response, err := o.Client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(body, &reply) // A refusal does not say Copied.
	return reply, err
}
