package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

var errStalled = fmt.Errorf("nothing has moved for %s", stallTimeout)

// watchdog cancels a request that waits too long for the server. Time that the Tree's
// caller takes, to give content or to come back for more, does not count.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func newWatchdog(ctx context.Context) *watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	return &watchdog{ctx, cancel, time.AfterFunc(stallTimeout, func() { cancel(errStalled) })}
}

func (w *watchdog) pause()  { w.timer.Stop() }
func (w *watchdog) resume() { w.timer.Reset(stallTimeout) }

func (w *watchdog) end() {
	w.pause()
	w.cancel(nil)
}

func (w *watchdog) explain(err error) error { return cmp.Or(context.Cause(w.ctx), err) }

// upload is a request's body.
type upload struct {
	mutex   sync.Mutex
	content io.Reader
	watch   *watchdog
}

func (u *upload) Read(into []byte) (int, error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.content == nil {
		return 0, io.ErrClosedPipe
	}
	u.watch.pause()
	defer u.watch.resume()
	return u.content.Read(into)
}

func (u *upload) Close() error { return nil }

// withdraw gives the content back to its owner. After a refusal, net/http may go on reading.
func (u *upload) withdraw() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.content = nil
}

// download is an answer's body.
type download struct {
	body  io.ReadCloser
	watch *watchdog
}

func (d *download) Read(into []byte) (int, error) {
	d.watch.resume()
	defer d.watch.pause()
	n, err := d.body.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("read from the server: %w", d.watch.explain(err))
	}
	return n, err
}

func (d *download) Close() error {
	defer d.watch.end()
	return d.body.Close()
}
