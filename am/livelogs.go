package am

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// serverListTimeout is short, since the last offer of the logs delays the AM's exit.
const serverListTimeout = 500 * time.Millisecond

// shareLogs gives the servers the AM's own logs, as an executor does a task's, until finish is
// called. With whole, the AM promises to write nothing after that.
func shareLogs(ctx context.Context, parts Parts, container yarn.ContainerID) (finish func(whole bool)) {
	service := parts.Config.Service
	if !service.WantsLogs {
		return func(bool) {}
	}
	dir := tasklog.Dir(livelogs.DirWith(string(tasklog.Stderr)))
	secret := protocol.TaskSecret(parts.Secret, container.String())
	ip, _ := parts.Resolve(ctx, os.Getenv("NM_HOST")) // newParts has resolved it.
	source, err := livelogs.Listen(ip, dir, secret)
	if err != nil {
		parts.Log.WithError(err).Info("The log will be read through the NodeManager")
	}
	offerer := &livelogs.Offerer{
		Dir: dir, Address: source.Address, Client: serviceClient(parts.Config), Announce: true,
		Authorization: protocol.Caller{ApplicationID: container.Attempt.Application.String(), ContainerID: container.String()}.Bearer(secret),
		Servers: func() []string {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serverListTimeout)
			defer cancel()
			live, _ := parts.Store.Servers(ctx) // Without the store, those of the submission will do.
			return slices.Compact(slices.Sorted(slices.Values(slices.Concat(service.Secure(live), service.URLs))))
		},
	}
	stop := offerer.Start(ctx)
	return func(whole bool) {
		stop()
		offerer.Finish(whole)
	}
}
