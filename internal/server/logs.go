package server

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/keptlogs"
	"github.com/heddle/heddle/yarn"
)

func (s *server) keptLogs() *keptlogs.Config {
	config := &keptlogs.Config{
		Dir: s.blobs.LogsDir(), StreamBytes: s.config.Service.KeptLogBytes, CheckRoom: s.blobs.CheckRoom, Space: s.blobs.Space, YARN: s.cluster.yarn,
	}
	if s.cluster.embedded != nil {
		config.LocalDir = s.cluster.embedded.logDir
		config.Erase = s.cluster.embedded.erase
	} else {
		config.Live = s.liveLogs()
		config.Aggregated = (&aggregation{server: s}).reader
	}
	return config
}

func (s *server) liveLogs() func(address string, container yarn.ContainerID) tasklog.Folder {
	client := livelogs.NewClient()
	s.onClose(client.Close)
	return func(address string, container yarn.ContainerID) tasklog.Folder {
		application, id := container.Attempt.Application.String(), container.String()
		return client.Folder(address, id, protocol.TaskSecret(protocol.AppSecret(s.service.ApplicationKey(application), application), id))
	}
}

// logDir is that of a container, or of an application's AM.
func (e *embeddedCluster) logDir(id string) string {
	if _, err := yarn.ParseApplicationID(id); err == nil {
		return string(e.logs.folder(id))
	}
	return e.LogDir(id)
}

// erasePatience bounds the wait for a deleted job's last processes.
const erasePatience = time.Minute

func (e *embeddedCluster) erase(ctx context.Context, applicationIDs map[string]bool) error {
	ctx, cancel := context.WithTimeout(ctx, erasePatience)
	defer cancel()
	err := e.Erase(ctx, applicationIDs)
	for id := range applicationIDs {
		err = errors.Join(err, os.RemoveAll(string(e.logs.folder(id))))
	}
	return err
}

func (e *embeddedCluster) logsKept(id string) bool {
	service := e.service.Load()
	return service != nil && service.LogsCopied() && !service.Logs().Owes(id)
}

func (e *embeddedCluster) sweepMasterLogs(ctx context.Context) {
	sweeper := e.logs.sweeper(e.logsKept)
	for pace.Sleep(ctx, masterLogSweepPeriod) == nil {
		if err := sweeper.Sweep(ctx); err != nil {
			e.server.log.WithError(err).Warn("Cannot remove an old ApplicationMaster's log")
			pace.Pause(ctx, prunePeriod)
		}
	}
}
