package client

import (
	"context"
	"net/http"

	"github.com/heddle/heddle/framework"
)

// IfMatch returns a client whose writes fail with [ErrChanged] unless the framework's request
// still has the ETag of a [Snapshot] or a [Submission].
func (c *Client) IfMatch(etag string) *Client {
	conditional := *c
	conditional.ifMatch = etag
	return &conditional
}

// SubmitOptions adjust [Client.Submit].
type SubmitOptions struct {
	// Create fails with [ErrExists] if the name is taken.
	Create bool
	// Replace starts a new run even if the framework is live, or, for an admin, is another user's.
	Replace bool
	// Resume gives a new run the outputs of the name's last run, if there is one.
	Resume bool
	// DryRun changes nothing.
	DryRun bool
	// Origin says where the descriptor came from, and is kept with the request.
	Origin string
}

// Submission says what a call of [Client.Submit] or [Client.Resume] brings about.
type Submission struct {
	FrameworkName string `json:"frameworkName"`
	Run           int    `json:"run"`
	Action        Action `json:"action"`
	// Changes are sentences that say what will start, restart or stop.
	Changes []string `json:"changes"`
	// Restarts says that tasks which may be running will stop or restart.
	Restarts bool `json:"restarts"`

	// ETag is empty if someone else has already written the request again.
	ETag     string   `json:"-"`
	Warnings []string `json:"-"`
}

// Action is what a submission does with its name.
type Action string

// The actions.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Unchanged Action = "unchanged"
	NewRun    Action = "newRun"
)

// Submit runs a descriptor as it is written, or fails with [ErrConflict] and the reason. It
// updates a live framework, raising versions as needed, and runs an ended one anew.
func (c *Client) Submit(ctx context.Context, name string, descriptor *framework.Descriptor, options SubmitOptions) (Submission, error) {
	submit := call{method: http.MethodPost, path: frameworkPath(name) + "/Submit", body: descriptor, query: query{}.text("Origin", options.Origin)}
	if options.Create {
		submit.header = http.Header{"If-None-Match": {"*"}}
	}
	if options.Replace {
		submit.query.text("Replace", "true")
	}
	if options.Resume {
		submit.query.text("Resume", "true")
	}
	if options.DryRun {
		submit.query.text("DryRun", "true")
	}
	return c.submission(ctx, submit)
}

// Resumption is what a resumed run changes. What is not set stays as it was.
type Resumption struct {
	// MaxRunTimeSec is 0 for no limit.
	MaxRunTimeSec *int `json:"maxRunTimeSec,omitempty"`
	// Retries is the maxRetryCount of every role's tasks.
	Retries *int `json:"retries,omitempty"`
	// TaskNumber is for a framework of one role, and TaskNumbers, by role, for any.
	TaskNumber  *int           `json:"taskNumber,omitempty"`
	TaskNumbers map[string]int `json:"taskNumbers,omitempty"`
}

// Resume runs an ended framework again, as a new run with the same outputs. The name may
// be NAME@N. It fails with [ErrConflict] while the name's latest run is live.
func (c *Client) Resume(ctx context.Context, name string, resumption Resumption) (Submission, error) {
	return c.submission(ctx, call{method: http.MethodPost, path: frameworkPath(name) + "/Resume", body: resumption})
}

func (c *Client) submission(ctx context.Context, call call) (Submission, error) {
	var reply Submission
	header, err := c.roundTrip(ctx, call, &reply)
	reply.ETag = header.Get("ETag")
	reply.Warnings = readWarnings(header)
	return reply, err
}
