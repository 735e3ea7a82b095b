package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// A failed download is tried again for this long. The service gets longer,
	// since a restart of it is routine.
	urlRetryTime    = 15 * time.Second
	uploadRetryTime = 2 * time.Minute
	// stallTimeout ends a download in which nothing arrives.
	stallTimeout = time.Minute
)

var errStalled = fmt.Errorf("nothing arrived for %v", stallTimeout)

// uploadOrigin is a file that the service has.
type uploadOrigin struct {
	link *link
	hash string
}

func (o uploadOrigin) identity() string { return "upload" }

func (o uploadOrigin) version(context.Context) (string, error) { return o.hash, nil }

func (o uploadOrigin) kind(context.Context) (originKind, error) { return fileKind, nil }

func (o uploadOrigin) fetch(ctx context.Context, to string) error {
	return o.link.fetchUpload(ctx, o.hash, to)
}

// fetchUpload gives up early only if every server says that it never will have the upload.
func (l *link) fetchUpload(ctx context.Context, hash, to string) error {
	return retryFor(ctx, uploadRetryTime, func() error {
		var verdict error
		for _, server := range l.servers() {
			err := l.fetchUploadFrom(ctx, server, hash, to)
			if err == nil {
				return nil
			}
			if verdict == nil || isBadSpec(verdict) {
				verdict = err
			}
		}
		return cmp.Or(verdict, errors.New("no server of the service is known"))
	})
}

func (l *link) fetchUploadFrom(ctx context.Context, server, hash, to string) error {
	request, err := l.serviceRequest(ctx, server+protocol.UploadsPath+hash)
	if err != nil {
		return err
	}
	got, err := download(ctx, l.client, request, to)
	if err == nil && got != hash {
		return badSpec(fmt.Errorf("the upload is damaged: its SHA-256 is %s, not %s", got, hash))
	}
	return err
}

// retryFor repeats an attempt that the network or a server has failed.
func retryFor(ctx context.Context, limit time.Duration, attempt func() error) error {
	var retry backoff
	var giveUp time.Time
	for {
		err := attempt()
		if _, onDisk := errors.AsType[*fs.PathError](err); err == nil || onDisk || isBadSpec(err) {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(limit)
		}
		if time.Now().After(giveUp) || !pause(ctx, retry.next(), nil) {
			return err
		}
	}
}

// download saves a response's body and returns its SHA-256.
func download(ctx context.Context, client *http.Client, request *http.Request, to string) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()

	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return "", withoutURL(err)
	}
	defer response.Body.Close()
	if err := checkStatus(response); err != nil {
		return "", err
	}
	if err := new(archive.Budget).Spend(max(response.ContentLength, 0)); err != nil {
		return "", badSpec(err)
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, sourceMode)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash, stallResetter{stall}), io.LimitReader(response.Body, archive.DefaultBytes+1))
	if err := errors.Join(err, file.Close(), classifySourceError(new(archive.Budget).Spend(size))); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func checkStatus(response *http.Response) error {
	status := response.StatusCode
	if status == http.StatusOK {
		return nil
	}
	err := fmt.Errorf("%s answered %s", response.Request.URL.Host, response.Status)
	if status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return err
	}
	return badSpec(err)
}

// stallResetter puts off a stall timer with each write.
type stallResetter struct{ timer *time.Timer }

func (p stallResetter) Write(data []byte) (int, error) {
	p.timer.Reset(stallTimeout)
	return len(data), nil
}

// withoutURL keeps a URL's query, which may hold a secret, out of a message.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
