package yarn

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/hadoop/credentials"
)

// NewApplication is an id that nothing has been submitted under yet.
type NewApplication struct {
	ID string
	// Maximum is the largest container that the RM grants.
	Maximum Resource
}

// Submission describes an application and its ApplicationMaster.
type Submission struct {
	// ID comes from [Client.NewApplication].
	ID   string
	Name string
	Type string
	// User owns the application. The default is the Client's user.
	User  string
	Queue string
	// Tags are lower-cased by the RM, which takes at most 10 of up to 100 ASCII characters.
	Tags     []string
	Priority int
	// AMLabel is the AM's partition. Empty means the default partition, whatever the queue's default.
	AMLabel string
	// MaxAttempts is silently capped by the RM's own limit; 0 means that limit.
	MaxAttempts int
	// FailureWindow, if positive, is how long a failed attempt counts towards MaxAttempts.
	FailureWindow time.Duration
	// KeepContainers lets containers outlive their attempt.
	KeepContainers bool
	// Resource is the AM's container. It cannot hold GPUs, which the REST API would drop.
	Resource Resource
	Launch   LaunchContext
}

// NewApplication gets an id to submit under.
func (c *Client) NewApplication(ctx context.Context) (NewApplication, error) {
	var reply struct {
		ID      string       `json:"application-id"`
		Maximum resourceJSON `json:"maximum-resource-capability"`
	}
	err := c.change(ctx, http.MethodPost, "/apps/new-application", nil, &reply)
	if err == nil {
		_, err = ParseApplicationID(reply.ID)
	}
	return NewApplication{ID: reply.ID, Maximum: reply.Maximum.resource()}, wrap(err, "get an application id")
}

// Submit hands an application to the ResourceManager. The RM ignores an id that
// it knows, so repeating a Submit is safe. Some mistakes, such as an unknown
// queue, are not refused here but end the application as FAILED. The Client's
// own user becomes its Operator, and so finds it in lists that YARN filters by user.
func (c *Client) Submit(ctx context.Context, submission Submission) error {
	submission.Launch.Operator = c.user
	err := submission.validate()
	if err == nil {
		err = c.As(submission.User).change(ctx, http.MethodPost, "/apps", submission.body(), nil)
	}
	return wrap(err, "submit %s", submission.ID)
}

func (s Submission) validate() error {
	if _, err := ParseApplicationID(s.ID); err != nil {
		return err
	}
	if s.Resource.GPUs != 0 {
		return errors.New("an ApplicationMaster that is submitted over REST cannot have GPUs")
	}
	return s.Launch.validate()
}

type submissionJSON struct {
	ID                  string              `json:"application-id"`
	Name                string              `json:"application-name"`
	Type                string              `json:"application-type,omitempty"`
	Queue               string              `json:"queue,omitempty"`
	Tags                map[string][]string `json:"application-tags,omitempty"`
	Priority            int                 `json:"priority"`
	AMLabel             string              `json:"am-container-node-label-expression,omitempty"`
	MaxAttempts         int                 `json:"max-app-attempts"`
	FailureWindowMillis int64               `json:"attempt-failures-validity-interval,omitempty"`
	KeepContainers      bool                `json:"keep-containers-across-application-attempts"`
	Resource            map[string]int64    `json:"resource"`
	Launch              launchJSON          `json:"am-container-spec"`
}

type launchJSON struct {
	Files       entries[localFileJSON] `json:"local-resources,omitzero"`
	Env         entries[string]        `json:"environment,omitzero"`
	Commands    map[string]string      `json:"commands"`
	Credentials struct {
		Tokens  entries[string] `json:"tokens,omitzero"`
		Secrets entries[string] `json:"secrets,omitzero"`
	} `json:"credentials,omitzero"`
	ACLs entries[string] `json:"application-acls,omitzero"`
}

type localFileJSON struct {
	URL        string `json:"resource"`
	Type       string `json:"type"`
	Visibility string `json:"visibility"`
	Size       int64  `json:"size"`
	Timestamp  int64  `json:"timestamp"`
}

func (s Submission) body() submissionJSON {
	body := submissionJSON{
		ID: s.ID, Name: s.Name, Type: s.Type, Queue: s.Queue, Priority: s.Priority, AMLabel: s.AMLabel,
		MaxAttempts: s.MaxAttempts, FailureWindowMillis: s.FailureWindow.Milliseconds(), KeepContainers: s.KeepContainers,
		Resource: map[string]int64{"memory": s.Resource.MemoryMB, "vCores": s.Resource.VCores},
		Launch: launchJSON{
			Commands: map[string]string{"command": s.Launch.Command},
			Env:      toEntries(s.Launch.Env, func(value string) string { return value }),
			Files: toEntries(s.Launch.Files, func(file LocalFile) localFileJSON {
				visibility := "APPLICATION"
				if file.Public {
					visibility = "PUBLIC"
				}
				return localFileJSON{URL: file.URL, Type: "FILE", Visibility: visibility, Size: file.Size, Timestamp: file.ModifiedMillis}
			}),
		},
	}
	body.Launch.Credentials.Secrets = toEntries(s.Launch.Secrets, base64.StdEncoding.EncodeToString)
	tokens, _ := s.Launch.tokens() // The launch has been validated.
	body.Launch.Credentials.Tokens = toEntries(tokens, credentials.Token.URLString)
	if operator := s.Launch.Operator; operator != "" {
		body.Launch.ACLs.Entry = []entry[string]{{Key: "VIEW_APP", Value: operator}, {Key: "MODIFY_APP", Value: operator}}
	}
	if len(s.Tags) > 0 {
		body.Tags = map[string][]string{"tag": s.Tags}
	}
	return body
}

func toEntries[From, To any](from map[string]From, f func(From) To) entries[To] {
	return entries[To]{Entry: convert(slices.Sorted(maps.Keys(from)), func(key string) entry[To] {
		return entry[To]{Key: key, Value: f(from[key])}
	})}
}
