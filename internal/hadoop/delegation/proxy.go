package delegation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/internal/hadoop/rpc"
	"github.com/heddle/heddle/yarn"
)

// Proxy is a ResourceManager's client that acts for each application's user.
type Proxy struct {
	// Client and HDFS call with the Login. HDFS may be nil.
	*yarn.Client
	HDFS  *hdfs.FS
	Login *kerberos.Login
	// Volumes are those of HDFS. A job cannot start without a token for the first.
	Volumes []string
	// Renewer is the ResourceManager's principal. If it is empty, the token in a
	// submission is not renewed.
	Renewer string
	// ClusterSettings are the ResourceManager's, or nil if they are unknown.
	ClusterSettings hdfs.Settings
}

// Submit adds HDFS tokens of the user's.
func (p Proxy) Submit(ctx context.Context, submission yarn.Submission) error {
	var tokens []credentials.Token
	for i, volume := range p.Volumes {
		renewer := p.Renewer
		if !p.HDFS.CanRenew(p.ClusterSettings, volume) {
			renewer = "" // It would fail the application at its first try.
		}
		token, err := p.HDFS.As(submission.User).IssueToken(ctx, volume, renewer)
		// The job may never use the other volumes. Its containers keep asking for their tokens.
		if err == nil {
			tokens = append(tokens, token)
		} else if i == 0 {
			return fmt.Errorf("get an HDFS token for %s: %w", submission.User, classify(err))
		}
	}
	if len(tokens) > 0 {
		submission.Launch.TokenFile = tokenFile(tokens)
	}
	return p.Client.Submit(ctx, submission)
}

// classify tells a refusal, which ends the framework, from an outage, which is waited out.
func classify(err error) error {
	if remote, ok := errors.AsType[*rpc.RemoteError](err); ok && remote.Exception() == "AuthorizationException" {
		return &yarn.RefusedError{Server: "the NameNode", Exception: remote.Exception(), Message: remote.Message}
	}
	return fmt.Errorf("the NameNode is %w: %w", yarn.ErrUnreachable, err)
}

// Authority returns the source of the tokens that replace a submission's.
func (p Proxy) Authority() Authority {
	return Authority{
		Owner: func(ctx context.Context, applicationID string) (string, error) {
			application, err := p.Application(ctx, applicationID)
			if err == nil && application.User == "" {
				err = fmt.Errorf("the ResourceManager names no user for %s", applicationID)
			}
			return application.User, err
		},
		IssueRM: func(ctx context.Context, user string) (string, time.Time, error) {
			return p.As(user).DelegationToken(ctx)
		},
		Volumes:   p.Volumes,
		RenewHDFS: p.HDFS.RenewToken,
		IssueHDFS: func(ctx context.Context, volume, user string) (credentials.Token, error) {
			return p.HDFS.As(user).IssueToken(ctx, volume, p.Login.Principal())
		},
	}
}
