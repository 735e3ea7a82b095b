package am

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/zkstore"
)

// The file is written whole, so after each write the publisher rests for
// publishRestFactor times as long as it took.
const (
	publishRestFactor = 4
	publishRetry      = 5 * time.Second
)

// publisher keeps FrameworkInfo.json on HDFS, where tasks written for
// FrameworkLauncher look for each other. It copies the store, and so shows
// nothing that is not saved.
type publisher struct {
	config  protocol.MasterConfig
	store   *zkstore.Store
	replace func(ctx context.Context, name string, data []byte) error
	log     logrus.FieldLogger

	published []byte
}

func (p *publisher) run(ctx context.Context) error {
	statuses, requests := p.store.WatchStatus(ctx, p.config.Framework), p.store.WatchRequest(ctx, p.config.Framework)
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-statuses:
		case <-requests:
		case <-retry:
		}
		began := time.Now()
		if err := p.publish(ctx); err != nil && ctx.Err() == nil {
			p.log.WithError(err).Warn("Could not publish " + job.InfoFileName)
			retry = time.After(publishRetry)
		}
		pace.Pause(ctx, min(publishRestFactor*time.Since(began), p.config.Settings.RequestPullInterval))
	}
}

func (p *publisher) publish(ctx context.Context) error {
	info, current, err := p.read(ctx)
	if err != nil || !current {
		return err
	}
	text, err := json.MarshalIndent(info, "", "  ")
	if err != nil || bytes.Equal(text, p.published) {
		return err
	}
	if err := p.replace(ctx, path.Join(p.config.HDFSDir, job.InfoFileName), text); err != nil {
		return err
	}
	p.published = text
	return nil
}

// read reports false unless the store shows this attempt with all its tasks: a
// reader takes the file as whole once every task in it has an address.
func (p *publisher) read(ctx context.Context) (info framework.Info, current bool, err error) {
	name := p.config.Framework
	record, err := p.store.Record(ctx, name)
	if err != nil || record.UID != p.config.UID || record.Attempt != p.config.FrameworkAttempt || record.Request == nil {
		return info, false, err
	}
	stored, tasks, err := p.store.Tasks(ctx, name)
	if err != nil || stored.Status == nil {
		return info, false, err
	}
	status := framework.AggregatedStatus{Status: record.Status, Roles: map[string]framework.AggregatedRoleStatus{}}
	for role, list := range tasks {
		if len(list) < stored.RoleSizes[role] {
			return info, false, nil
		}
		status.Roles[role] = framework.AggregatedRoleStatus{
			Status: stored.Status.Roles[role],
			Tasks:  framework.TaskStatuses{TaskRoleName: role, FrameworkVersion: p.config.FrameworkVersion, Array: append([]framework.TaskStatus{}, list...)},
		}
	}
	request := framework.AggregatedRequest{Request: *record.Request}
	request.OverrideProgress, err = p.store.ProgressOverride(ctx, name)
	if err != nil {
		return info, false, err
	}
	request.Migrations, err = p.store.Migrations(ctx, name)
	if request.Migrations == nil {
		request.Migrations = map[string]framework.Migration{}
	}
	secrets.Withhold(&request.Request.Descriptor)
	request.Request.Origin = nil // It names a user's files.
	forAllReaders(&request.Request.Descriptor)
	return framework.NewInfo(request, status), err == nil, err
}

// forAllReaders spells out what roles inherit, and drops what may hold secrets,
// since under --launcher-compat the file is readable by all.
func forAllReaders(descriptor *framework.Descriptor) {
	descriptor.Env = nil
	descriptor.Caller = nil
	for _, role := range descriptor.TaskRoles {
		role.Platform.TaskNodeLabel = descriptor.NodeLabel(role)
		role.Platform.TaskNodeGPUType = descriptor.GPUType(role)
		role.TaskService.Env = nil
		for i, location := range role.TaskService.SourceLocations {
			role.TaskService.SourceLocations[i] = withoutCredentials(location)
		}
	}
}

// withoutCredentials drops a web address's password, and the query that may sign it.
func withoutCredentials(location string) string {
	address, err := url.Parse(strings.TrimSpace(location))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return location
	}
	address.User = nil
	address.RawQuery = ""
	return address.String()
}
