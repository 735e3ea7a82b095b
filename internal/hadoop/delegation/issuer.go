package delegation

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// maxPeriod bounds a holder's time between two calls. The shorter it is, the
	// longer all servers may be down before a token lapses.
	maxPeriod = time.Hour
	// retryWait is how long a failure stands, so that thousands of holders make
	// one call to a server that is down.
	retryWait = 2 * time.Second
	// otherRetryWait is that for the other volumes of a mount table, which most jobs do not
	// use, and which may refuse this server for good.
	otherRetryWait = time.Minute
	// maxHeld is far more than the three tokens of one volume whose lives can overlap.
	maxHeld = 16
)

// Request is what a holder sends.
type Request struct {
	Held []credentials.Token `json:"held,omitempty"`
}

// Grant is the user's present tokens. One that could not be had is left out.
type Grant struct {
	// HDFS is for the first volume, and OtherHDFS for the others of a mount table.
	HDFS      *credentials.Token  `json:"hdfs,omitempty"`
	OtherHDFS []credentials.Token `json:"otherHdfs,omitempty"`
	// ResourceManager is for AMs only.
	ResourceManager string `json:"resourceManager,omitempty"`
	// AskAgain is the longest that the holder may wait before its next call.
	AskAgain time.Duration `json:"askAgain"`
}

func (g Grant) hdfsTokens() []credentials.Token {
	if g.HDFS == nil {
		return g.OtherHDFS
	}
	return append([]credentials.Token{*g.HDFS}, g.OtherHDFS...)
}

// Authority issues tokens.
type Authority struct {
	// Owner returns the user that an application runs as.
	Owner func(ctx context.Context, applicationID string) (string, error)
	// Volumes name each HDFS that has tokens of its own.
	Volumes   []string
	IssueHDFS func(ctx context.Context, volume, user string) (credentials.Token, error)
	RenewHDFS func(ctx context.Context, volume string, token credentials.Token) (expiry time.Time, err error)
	// IssueRM's tokens are never renewed, since only the AM holds them.
	IssueRM func(ctx context.Context, user string) (token string, expiry time.Time, err error)
}

// Issuer hands out tokens. A user's jobs share them, so the NameNode's load does
// not grow with the number of tasks. It is safe for concurrent use.
type Issuer struct {
	authority Authority
	log       logrus.FieldLogger
	owners    owners
	accounts  sync.Map // of *account, by user
}

// NewIssuer contacts nothing.
func NewIssuer(authority Authority, log logrus.FieldLogger) *Issuer {
	return &Issuer{authority: authority, log: log, owners: owners{ask: authority.Owner, known: map[string]owner{}}}
}

// account is one user's tokens.
type account struct {
	Authority
	user string

	mu         sync.Mutex
	volumes    []*volumeAccount
	rm         string
	rmSchedule schedule
}

func newAccount(authority Authority, user string) *account {
	a := &account{Authority: authority, user: user}
	for _, volume := range authority.Volumes {
		a.volumes = append(a.volumes, &volumeAccount{account: a, volume: volume, renewed: map[string]time.Time{}})
	}
	return a
}

// volumeAccount is one user's tokens for one HDFS.
type volumeAccount struct {
	*account
	volume string

	token    *credentials.Token
	renewer  string
	schedule schedule
	// renewed is when each token was last renewed, by identifier.
	renewed map[string]time.Time
}

// schedule is the timing of one kind of token.
type schedule struct {
	replaceAt time.Time
	// period is a quarter of the time for which a token lives without renewal.
	period  time.Duration
	retryAt time.Time
}

func newSchedule(unattended, lifetime time.Duration) schedule {
	return schedule{replaceAt: time.Now().Add(lifetime / 2), period: min(max(unattended/4, time.Second), maxPeriod)}
}

// try runs work unless it has just failed, and returns how long the holder may wait
// before it calls again.
func (t *schedule) try(afterFailure time.Duration, work func() error) (time.Duration, error) {
	if time.Now().Before(t.retryAt) {
		return afterFailure, nil
	}
	if err := work(); err != nil {
		t.retryAt = time.Now().Add(afterFailure)
		return afterFailure, err
	}
	return t.period, nil
}

// Grant renews what a container holds, and returns what it should hold.
func (i *Issuer) Grant(ctx context.Context, caller protocol.Caller, request Request) (Grant, error) {
	user, err := i.owners.of(ctx, caller.ApplicationID)
	if err != nil {
		return Grant{}, err
	}
	found, _ := i.accounts.LoadOrStore(user, newAccount(i.authority, user))
	a := found.(*account)
	a.mu.Lock()
	defer a.mu.Unlock()
	grant := Grant{AskAgain: maxPeriod}
	try := func(t *schedule, afterFailure time.Duration, work func() error) {
		wait, err := t.try(afterFailure, work)
		grant.AskAgain = min(grant.AskAgain, wait)
		if err != nil {
			i.log.WithError(err).WithField("user", user).Warn("Could not get or renew a delegation token")
		}
	}
	for n, v := range a.volumes {
		keep := func() error { return v.keep(ctx, request.Held) }
		if n == 0 {
			try(&v.schedule, retryWait, keep)
			grant.HDFS = v.token
			continue
		}
		try(&v.schedule, otherRetryWait, keep)
		if v.token != nil {
			grant.OtherHDFS = append(grant.OtherHDFS, *v.token)
		}
	}
	if caller.ContainerID == "" {
		try(&a.rmSchedule, retryWait, func() error { return a.keepRM(ctx) })
		grant.ResourceManager = a.rm
	}
	return grant, nil
}

func (a *account) keepRM(ctx context.Context) error {
	if time.Now().Before(a.rmSchedule.replaceAt) {
		return nil
	}
	token, expiry, err := a.IssueRM(ctx, a.user)
	if err == nil {
		a.rm = token
		a.rmSchedule = newSchedule(time.Until(expiry), time.Until(expiry))
	}
	return err
}

func (a *volumeAccount) keep(ctx context.Context, held []credentials.Token) error {
	maps.DeleteFunc(a.renewed, func(_ string, last time.Time) bool { return time.Since(last) >= a.schedule.period })
	// A token that cannot be renewed has been cancelled, or has lapsed with no job to use it.
	if !time.Now().Before(a.schedule.replaceAt) || a.renew(ctx, *a.token) != nil {
		if err := a.replace(ctx); err != nil {
			return err
		}
	}
	for _, token := range held[:min(len(held), maxHeld*len(a.volumes))] {
		if d, err := token.Delegation(); err == nil && d.Owner == a.user && d.Renewer == a.renewer && a.mayHaveIssued(token) {
			_ = a.renew(ctx, token) // The NameNode has just answered, so this token is past saving.
		}
	}
	return nil
}

// mayHaveIssued goes by the token's service, unless there is no other volume. That name changes with the NameNode's address.
func (a *volumeAccount) mayHaveIssued(token credentials.Token) bool {
	return len(a.volumes) == 1 || token.Service == a.token.Service
}

func (a *volumeAccount) renew(ctx context.Context, token credentials.Token) error {
	if _, lately := a.renewed[string(token.Identifier)]; lately {
		return nil
	}
	_, err := a.RenewHDFS(ctx, a.volume, token)
	if err == nil {
		a.renewed[string(token.Identifier)] = time.Now()
	}
	return err
}

func (a *volumeAccount) replace(ctx context.Context) error {
	token, err := a.IssueHDFS(ctx, a.volume, a.user)
	if err != nil {
		return err
	}
	// Only a renewal tells how long a token lives unattended.
	expiry, renewErr := a.RenewHDFS(ctx, a.volume, token)
	d, err := token.Delegation()
	if err := errors.Join(renewErr, err); err != nil {
		return err
	}
	a.token = &token
	a.renewer = d.Renewer
	a.schedule = newSchedule(expiry.Sub(d.Issued), d.Ends.Sub(d.Issued))
	a.renewed[string(token.Identifier)] = time.Now()
	return nil
}
