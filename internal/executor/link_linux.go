package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	dialTimeout        = 3 * time.Second
	syncTimeout        = protocol.PollPeriod + 5*time.Second
	locateTimeout      = 5 * time.Second
	finalReportTimeout = time.Second
	// doubtAfter is how long reports may replace each other unanswered before the service is asked
	// for the AM. The asking waits for doubtDelay, since a live AM answers most new reports at once.
	doubtAfter, doubtDelay = 10 * time.Second, time.Second
	// quietPreparation is how long a run prepares before the AM is told so. Most runs start
	// sooner, and then one report serves for both phases.
	quietPreparation = 250 * time.Millisecond
)

var (
	errSuperseded = errors.New("there is a newer report")
	errFenced     = errors.New("the answer is from an AM that has been replaced")
	errEnded      = errors.New("the application has ended")
)

// link is the way to the AM, wherever that moves, and to the service.
type link struct {
	caller protocol.Caller
	secret []byte
	client *http.Client
	log    logrus.FieldLogger
	// fileSystems are the server's settings for HDFS.
	fileSystems map[string]string
	// serial numbers the calls to SyncPath, of which only one is made at a time.
	serial int64
	// stacksRequest is the last that an order has made.
	stacksRequest string
	readingStacks singleflight.Group
	// deleted reports whether the cluster is gone for good.
	deleted func() bool

	mu      sync.Mutex
	master  string
	service protocol.Service
}

func newLink(boot protocol.Boot, containerID string, secret []byte, log logrus.FieldLogger) *link {
	// The kernel's probes notice a machine that is lost while a reply is held, by when the next AM has started.
	dialer := net.Dialer{Timeout: dialTimeout, Control: wakeOnReply, KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3,
	}}
	// The transport has no proxy: one meant for the internet cannot reach the cluster.
	transport := &http.Transport{
		DialContext: dialer.DialContext, DisableCompression: true, IdleConnTimeout: 2 * protocol.PollPeriod,
		TLSClientConfig: boot.Service.TLSConfig(),
	}
	return &link{
		caller: protocol.Caller{ApplicationID: boot.ApplicationID, ContainerID: containerID},
		secret: secret, log: log, master: boot.MasterURL, service: boot.Service, fileSystems: boot.FileSystems,
		client: &http.Client{Transport: transport, CheckRedirect: noRedirect},
	}
}

func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// follow trades reports for orders until ctx or the application ends, and
// reports whether the application did.
func (l *link) follow(ctx context.Context, e *executor) bool {
	var retry backoff
	lost := false
	// A frozen machine takes calls and answers none, and each new report renews their timeout.
	// The service is asked on the side, so that no report of an exit waits for it.
	sureAt := time.Now()
	doubt := time.AfterFunc(doubtDelay, func() {
		if moved, _ := l.locate(ctx); moved {
			pace.Nudge(e.changed)
		}
	})
	doubt.Stop()
	defer doubt.Stop()
	for ctx.Err() == nil {
		keeper.ShedPagesSoon()
		began := time.Now()
		isNew, err := l.exchange(ctx, e)
		if err == nil {
			sureAt = time.Now()
			doubt.Stop()
		}
		switch {
		case errors.Is(err, errSuperseded) && time.Since(sureAt) > doubtAfter:
			sureAt = time.Now()
			doubt.Reset(doubtDelay)
		case errors.Is(err, errSuperseded), ctx.Err() != nil:
		case err != nil:
			if !lost {
				l.log.WithError(err).Warn("The AM does not answer; the command goes on")
			}
			lost = true
			e.releaseIdleGPUs()
			moved, ended := l.locate(ctx)
			if ended {
				return true
			}
			if !moved {
				pause(ctx, retry.next(), e.changed)
			}
		case !isNew && time.Since(began) < time.Second:
			pause(ctx, retry.next(), e.changed) // An AM that does not hold its replies.
		default:
			if lost {
				l.log.Info("An AM answers again")
			}
			retry = backoff{}
			lost = false
			if isNew && e.report().Phase == protocol.Preparing {
				pause(ctx, quietPreparation, e.changed)
			}
		}
	}
	return false
}

// exchange makes one call, and reports whether it brought a new order.
func (l *link) exchange(following context.Context, e *executor) (bool, error) {
	ctx, cancel := context.WithTimeout(following, syncTimeout)
	defer cancel()
	report := e.report()
	var order protocol.Order
	answered := make(chan error, 1)
	go func() { answered <- l.sync(ctx, report, &order) }()
	select {
	case <-e.changed:
		cancel()
		<-answered
		return false, errSuperseded
	case err := <-answered:
		if err != nil {
			return false, err
		}
	}
	if !e.take(order) {
		return false, errFenced
	}
	if order.ReadStacks != "" && order.ReadStacks != l.stacksRequest {
		l.stacksRequest = order.ReadStacks
		go l.answerStacks(following, e, order.ReadStacks)
	}
	if len(order.ServiceURLs) > 0 {
		l.mu.Lock()
		l.service.URLs = order.ServiceURLs
		l.mu.Unlock()
	}
	return order.Version != report.Seen, nil
}

// sendFinalReport tries once to tell the AM how the last run ended. It clears Seen, so that
// the AM answers at once instead of waiting for a new order.
func (l *link) sendFinalReport(report protocol.Report) {
	ctx, cancel := context.WithTimeout(context.Background(), finalReportTimeout)
	defer cancel()
	report.Seen = ""
	if err := l.sync(ctx, report, &protocol.Order{}); err != nil {
		l.log.WithError(err).Debug("The AM did not take the last report")
	}
}

func (l *link) sync(ctx context.Context, report protocol.Report, order *protocol.Order) error {
	l.serial++
	report.Serial = l.serial
	if !report.Lull.Since.IsZero() {
		report.Lull.Age = time.Since(report.Lull.Since)
	}
	return l.call(ctx, protocol.SyncPath, report, order)
}

func (l *link) call(ctx context.Context, path string, request, reply any) error {
	l.mu.Lock()
	master := l.master
	l.mu.Unlock()
	return protocol.Call(ctx, l.client, master+path, l.caller.ContainerID, l.secret, request, reply)
}

// locate asks the service where the AM is, and reports whether that is somewhere
// new, or the application has ended.
func (l *link) locate(ctx context.Context) (moved, ended bool) {
	for _, server := range l.servers() {
		master, err := l.askForMaster(ctx, server)
		if errors.Is(err, errEnded) {
			return false, true
		}
		if err == nil {
			return l.moveTo(master), false
		}
	}
	return false, l.deleted()
}

func (l *link) moveTo(master string) (moved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	moved = master != "" && master != l.master
	l.master = cmp.Or(master, l.master)
	return moved
}

func (l *link) askForMaster(ctx context.Context, server string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	request, err := l.serviceRequest(ctx, server+protocol.LocatePath)
	if err != nil {
		return "", err
	}
	response, err := l.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil {
		return "", err
	}
	switch response.StatusCode {
	case http.StatusOK:
		var location protocol.Location
		err := json.Unmarshal(body, &location)
		return location.MasterURL, err
	case http.StatusGone:
		return "", errEnded
	default:
		// Even after a 404 the next server is asked: this may be some other program.
		return "", fmt.Errorf("%s answered %s", server, response.Status)
	}
}

func (l *link) serviceRequest(ctx context.Context, url string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err == nil {
		request.Header.Set("Authorization", l.caller.Bearer(l.secret))
	}
	return request, err
}

// servers lists the service's URLs in the order in which to try them.
func (l *link) servers() []string {
	l.mu.Lock()
	service := l.service
	l.mu.Unlock()
	address, _ := os.ReadFile(service.AddressFile) // There is none on Hadoop, or while no server runs.
	var servers []string
	for _, url := range append([]string{string(address)}, service.URLs...) {
		url = strings.TrimRight(strings.TrimSpace(url), "/")
		if url != "" && !slices.Contains(servers, url) {
			servers = append(servers, url)
		}
	}
	return servers
}
