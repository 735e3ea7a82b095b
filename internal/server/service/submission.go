package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// applicationType is FrameworkLauncher's, which tools filter applications by.
const applicationType = "LAUNCHER"

// prepare puts in place the files that an application needs, and describes it.
// It may be repeated.
func (c *controller) prepare(ctx context.Context, record *zkstore.Record) (yarn.Submission, error) {
	account, err := c.admit(record.Request)
	if err != nil {
		return yarn.Submission{}, err
	}
	master, err := c.masterConfig(ctx, record)
	if err != nil {
		return yarn.Submission{}, err
	}
	if account != nil {
		master.Service.AddressFile = c.places.Accounts.AddressFile()
	}
	boot, err := protocol.Encode(master)
	if err != nil {
		return yarn.Submission{}, err
	}
	grant, err := c.leader.Grant(ctx, record.Status.FrameworkName, record)
	if err != nil {
		return yarn.Submission{}, err
	}
	submission := c.describe(record)
	submission.Launch = yarn.LaunchContext{
		Command: protocol.MasterCommand(c.config.Binary.SHA256),
		Env:     map[string]string{protocol.BootVariable: boot},
		Secrets: map[string][]byte{
			protocol.SecretAlias: protocol.AppSecret(c.orClusterKey(grant.SigningKey), submission.ID),
			protocol.JobKeyAlias: c.JobKey(record.Request),
		},
	}
	if c.config.InProcess {
		submission.Launch.Env[protocol.AccountVariable] = string(record.Request.Account)
		return submission, nil
	}
	// Go would let garbage double the heap, and the node would kill a large job's AM for it.
	submission.Launch.Env["GOMEMLIMIT"] = fmt.Sprintf("%dMiB", submission.Resource.MemoryMB*4/5)
	if grant.Access != nil {
		submission.Launch.Secrets[protocol.StoreAlias] = grant.Access
	}
	c.provideBinary(&submission.Launch, master)
	return submission, nil
}

// admit checks that a job can still run as the Unix user that it was accepted for. The account is
// nil unless that is another than the server's.
func (c *controller) admit(request *framework.Request) (*accounts.Account, error) {
	if c.places.Accounts == nil {
		return nil, nil
	}
	return c.places.Accounts.Admit(request.Descriptor.User.Name, request.Account)
}

func (c *controller) describe(record *zkstore.Record) yarn.Submission {
	request, settings := record.Request, c.config.Settings
	platform := &request.Descriptor.Platform
	submission := yarn.Submission{
		ID: ptr.Value(record.Status.ApplicationID),
		Name: fmt.Sprintf("[%s]_[%d]_[%s]_[%s]_[%s]", request.FrameworkName, record.Status.FrameworkVersion,
			request.LaunchClientType, request.LaunchClientHostName, request.LaunchClientUserName),
		Type:           applicationType,
		User:           request.Descriptor.User.Name,
		Queue:          platform.Queue,
		Tags:           []string{"heddle", c.clusterTag()},
		Priority:       settings.AMPriority,
		AMLabel:        c.masterLabel(&request.Descriptor),
		MaxAttempts:    settings.AMMaxAttempts,
		FailureWindow:  settings.AMFailureWindow,
		KeepContainers: true,
		Resource:       c.masterContainer(platform),
	}
	if c.config.InProcess {
		submission.Tags = append(submission.Tags, protocol.InProcessTag)
	}
	return submission
}

// masterLabel is the partition in which admission has found room for the AM.
func (s *Service) masterLabel(descriptor *framework.Descriptor) string {
	snapshot := s.lastSnapshot.Load()
	if snapshot == nil {
		return ptr.Value(descriptor.Platform.AMNodeLabel)
	}
	return snapshot.MasterOf(descriptor, snapshot.TenantOf(descriptor).Queue).Label
}

// masterContainer is zero for an AM inside the server, unless its job has chosen a size.
func (s *Service) masterContainer(platform *framework.Platform) yarn.Resource {
	asked := masterResource(platform)
	if s.config.InProcess && asked == masterResource(new(framework.NewDescriptor().Platform)) {
		return yarn.Resource{}
	}
	return asked
}

func masterResource(platform *framework.Platform) yarn.Resource {
	return yarn.Resource{MemoryMB: int64(platform.AMResource.MemoryMB), VCores: int64(platform.AMResource.CPUNumber)}
}

// clusterTag tells this store's applications from those of other Heddles on the RM.
func (s *Service) clusterTag() string {
	sum := sha256.Sum256(append([]byte("tag"), s.clusterKey...))
	return "heddle-" + hex.EncodeToString(sum[:6])
}

func (c *controller) masterConfig(ctx context.Context, record *zkstore.Record) (protocol.MasterConfig, error) {
	name := record.Status.FrameworkName
	servers, err := c.config.Store.Servers(ctx)
	if err != nil {
		return protocol.MasterConfig{}, err
	}
	master := c.config.Master
	master.Framework = name
	master.FrameworkVersion = record.Status.FrameworkVersion
	master.UID = record.UID
	master.FrameworkAttempt = record.Attempt
	master.BinarySHA256 = c.config.Binary.SHA256
	master.PublicBinary = c.publicBinary(ctx)
	master.Service.URLs = slices.Insert(master.Service.Secure(slices.DeleteFunc(servers, func(url string) bool { return url == c.listedURL() })), 0, c.config.URL)
	master.TrackingURL = strings.TrimRight(c.listedURL(), "/") + "/?framework=" + name
	if err := c.provideOutputs(ctx, record, &master); err != nil {
		return master, err
	}
	if c.config.Files != nil {
		master.HDFSUser = record.Request.Descriptor.User.Name
		master.HDFSDir, err = c.config.Files.MakeFolder(ctx, name, master.HDFSUser)
	}
	return master, err
}
