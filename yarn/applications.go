package yarn

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/ptr"
)

// ApplicationState is where an application is in its life.
type ApplicationState string

// The states of an application.
const (
	ApplicationNew       ApplicationState = "NEW"
	ApplicationNewSaving ApplicationState = "NEW_SAVING"
	ApplicationSubmitted ApplicationState = "SUBMITTED"
	ApplicationAccepted  ApplicationState = "ACCEPTED"
	ApplicationRunning   ApplicationState = "RUNNING"
	ApplicationFinished  ApplicationState = "FINISHED"
	ApplicationFailed    ApplicationState = "FAILED"
	ApplicationKilled    ApplicationState = "KILLED"
)

// Ended reports whether the state is a last one.
func (s ApplicationState) Ended() bool {
	return s == ApplicationFinished || s == ApplicationFailed || s == ApplicationKilled
}

// Application is the ResourceManager's report on an application.
type Application struct {
	ID   string
	Name string
	User string
	// Queue is where the scheduler has put it, which need not be where it was submitted.
	Queue       string
	State       ApplicationState
	FinalStatus FinalStatus
	// Diagnostics say why the application waits or how it ended.
	Diagnostics string
	// Progress runs from 0 to 1.
	Progress float32
	// Pulse changes with each heartbeat that the RM has from an AM of [NewIPCMaster]. It is 0 before the first.
	Pulse       int
	TrackingURL string
	AMLogsURL   string
	// AMNode is the host:port of the web server on the AM's node. It is empty while the AM has no container.
	AMNode string
	// ReportedAt is the time of the report, in milliseconds by the RM's clock, unless the application has ended.
	ReportedAt int64
	// Containers counts the live containers, the AM's included.
	Containers int
	// Redacted says that the caller may not view the application, so the report lacks the AM's log and the containers.
	Redacted bool
}

// ApplicationFilter selects the applications that are in any of the States and
// have any of the Tags. An empty list selects all.
type ApplicationFilter struct {
	States []ApplicationState
	Tags   []string
}

// Attempt is one run of an application's ApplicationMaster.
type Attempt struct {
	Number int
	// ContainerID and NodeHTTPAddress are empty until the AM has a container.
	ContainerID     string
	NodeHTTPAddress string
	// FinishedAt is in milliseconds by the RM's clock, or 0.
	FinishedAt int64
}

// Application reports on one application, or returns [ErrNotFound].
func (c *Client) Application(ctx context.Context, id string) (Application, error) {
	var reply struct{ App applicationJSON }
	err := c.get(ctx, appPath(id), withoutAsks(), &reply)
	if err == nil && reply.App.ID == "" {
		err = errors.New("the reply holds no application")
	}
	return reply.App.application(), wrap(err, "read %s", id)
}

// Applications lists the applications that match, in order of id.
func (c *Client) Applications(ctx context.Context, filter ApplicationFilter) ([]Application, error) {
	query := withoutAsks()
	setList(query, "states", filter.States)
	setList(query, "applicationTags", filter.Tags)
	var reply struct{ Apps boxed[applicationJSON] }
	if err := getList(ctx, c, "/apps", query, &reply, &reply.Apps); err != nil {
		return nil, wrap(err, "list applications")
	}
	applications := convert(reply.Apps, applicationJSON.application)
	slices.SortFunc(applications, func(a, b Application) int {
		first, _ := ParseApplicationID(a.ID)
		second, _ := ParseApplicationID(b.ID)
		return cmp.Or(cmp.Compare(first.ClusterMillis, second.ClusterMillis), cmp.Compare(first.Sequence, second.Sequence))
	})
	return applications, nil
}

// Kill asks the ResourceManager to end an application, and returns once it has
// agreed: the state follows. Killing one that has ended changes nothing.
func (c *Client) Kill(ctx context.Context, id, diagnostics string) error {
	body := struct {
		State       ApplicationState `json:"state"`
		Diagnostics string           `json:"diagnostics,omitempty"`
	}{ApplicationKilled, diagnostics}
	return wrap(c.change(ctx, http.MethodPut, appPath(id)+"/state", body, nil), "kill %s", id)
}

// Attempts lists an application's attempts, oldest first.
func (c *Client) Attempts(ctx context.Context, applicationID string) ([]Attempt, error) {
	var reply struct{ AppAttempts boxed[attemptJSON] }
	if err := getList(ctx, c, appPath(applicationID)+"/appattempts", nil, &reply, &reply.AppAttempts); err != nil {
		return nil, wrap(err, "list the attempts of %s", applicationID)
	}
	attempts := convert(reply.AppAttempts, attemptJSON.attempt)
	slices.SortFunc(attempts, func(a, b Attempt) int { return cmp.Compare(a.Number, b.Number) })
	return attempts, nil
}

// AttemptDiagnostics returns the ResourceManager's account of how an attempt has ended.
func (c *Client) AttemptDiagnostics(ctx context.Context, id AttemptID) (string, error) {
	// Like the RM's other reports, this one may come inside an object that names it.
	type report struct {
		DiagnosticsInfo string `xml:"diagnosticsInfo"`
	}
	var reply struct {
		report
		AppAttempt report
	}
	// Hadoop 3.5 cannot write this one in JSON.
	path := clusterPath + appPath(id.Application.String()) + "/appattempts/" + id.String()
	err := c.callRM(ctx, call{method: http.MethodGet, path: path, reply: &reply, orXML: true, aboutState: true})
	return cmp.Or(reply.DiagnosticsInfo, reply.AppAttempt.DiagnosticsInfo), wrap(err, "read %s", id)
}

// ServerRestarted is the diagnostics of an attempt that ended with the embedded cluster's server.
const ServerRestarted = "The server restarted."

// withoutAsks leaves out an application's asks, which would be most of its report.
func withoutAsks() url.Values { return url.Values{"deSelects": {"resourceRequests"}} }

func appPath(id string) string { return "/apps/" + url.PathEscape(id) }

type applicationJSON struct {
	ID, Name, User, Queue, Diagnostics string
	TrackingURL, AMContainerLogs       string
	AMHostHTTPAddress                  string
	State                              ApplicationState
	FinalStatus                        FinalStatus
	Progress                           decimal
	RunningContainers, ElapsedTime     integer
	StartedTime                        *integer
}

func (a applicationJSON) application() Application {
	progress, pulse := splitPulse(float64(a.Progress) / 100)
	return Application{
		ID: a.ID, Name: a.Name, User: a.User, Queue: a.Queue, State: a.State, FinalStatus: a.FinalStatus, Diagnostics: a.Diagnostics,
		Progress: progress, Pulse: pulse, TrackingURL: a.TrackingURL, AMLogsURL: a.AMContainerLogs,
		AMNode: withoutScheme(a.AMHostHTTPAddress), ReportedAt: int64(ptr.Value(a.StartedTime) + a.ElapsedTime),
		Containers: int(max(a.RunningContainers, 0)), Redacted: a.StartedTime != nil && *a.StartedTime == 0,
	}
}

type attemptJSON struct {
	ID, FinishedTime             integer
	ContainerID, NodeHTTPAddress string
}

func (a attemptJSON) attempt() Attempt {
	return Attempt{Number: int(a.ID), ContainerID: a.ContainerID, NodeHTTPAddress: withoutScheme(a.NodeHTTPAddress), FinishedAt: int64(a.FinishedTime)}
}

// withoutScheme is needed because some routes give a node's web address as a URL.
func withoutScheme(address string) string {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		return rest
	}
	return address
}
