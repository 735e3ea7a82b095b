package resourcemanager

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const (
	defaultMaxAttempts = 2
	// attemptsCap silently caps max-app-attempts, as Hadoop's global limit does.
	attemptsCap = 1000
	maxTags     = 10
	maxTagBytes = 100
	// maxNameBytes bounds each of the names that are kept after the application ends.
	maxNameBytes = 1024
)

// submission is a checked request to run an application.
type submission struct {
	ID             string             `json:"id"`
	Name           string             `json:"name"`
	Type           string             `json:"type"`
	User           string             `json:"user"`
	Queue          string             `json:"queue"`
	Tags           []string           `json:"tags,omitempty"`
	Priority       int64              `json:"priority,omitempty"`
	Label          string             `json:"label,omitempty"`
	MasterLabel    string             `json:"masterLabel,omitempty"`
	MaxAttempts    int                `json:"maxAttempts"`
	FailureWindow  time.Duration      `json:"failureWindowNanos,omitempty"`
	KeepContainers bool               `json:"keepContainers,omitempty"`
	Resource       yarn.Resource      `json:"resource"`
	Launch         yarn.LaunchContext `json:"launch,omitzero"`
}

func (s submission) inProcess() bool { return slices.Contains(s.Tags, protocol.InProcessTag) }

func (s submission) needsMasterContainer() bool {
	return !s.inProcess() || s.Resource != yarn.Resource{}
}

// submissionBody is Hadoop's ApplicationSubmissionContextInfo.
type submissionBody struct {
	ID             string                     `json:"application-id"`
	Name           string                     `json:"application-name"`
	Type           string                     `json:"application-type"`
	Queue          string                     `json:"queue"`
	Tags           struct{ Tag list[string] } `json:"application-tags"`
	Priority       integer                    `json:"priority"`
	Label          string                     `json:"app-node-label-expression"`
	MasterLabel    string                     `json:"am-container-node-label-expression"`
	MaxAttempts    integer                    `json:"max-app-attempts"`
	FailureMillis  integer                    `json:"attempt-failures-validity-interval"`
	KeepContainers boolean                    `json:"keep-containers-across-application-attempts"`
	Unmanaged      boolean                    `json:"unmanaged-AM"`
	Resource       struct {
		Memory integer `json:"memory"`
		VCores integer `json:"vCores"`
	} `json:"resource"`
	Launch launchBody `json:"am-container-spec"`
}

type launchBody struct {
	Files entries[struct {
		Resource  string  `json:"resource"`
		Type      string  `json:"type"`
		Size      integer `json:"size"`
		Timestamp integer `json:"timestamp"`
	}] `json:"local-resources"`
	Env         entries[string]                   `json:"environment"`
	Commands    struct{ Command list[string] }    `json:"commands"`
	Credentials struct{ Secrets entries[string] } `json:"credentials"`
}

// check turns the body into a submission, or says what is wrong with it.
func (b submissionBody) check(user string, maximum yarn.Resource) (submission, error) {
	id, err := yarn.ParseApplicationID(b.ID)
	if err != nil {
		return submission{}, fmt.Errorf("application-id: %w", err)
	}
	s := submission{
		ID:             id.String(),
		Name:           cmp.Or(b.Name, "N/A"),
		Type:           cmp.Or(b.Type, "YARN"),
		User:           user,
		Queue:          cmp.Or(b.Queue, "default"),
		Priority:       int64(b.Priority),
		Label:          b.Label,
		MasterLabel:    b.MasterLabel,
		MaxAttempts:    cmp.Or(int(min(max(b.MaxAttempts, 0), attemptsCap)), defaultMaxAttempts),
		FailureWindow:  time.Duration(min(max(b.FailureMillis, 0), math.MaxInt64/integer(time.Millisecond))) * time.Millisecond,
		KeepContainers: bool(b.KeepContainers),
		Resource:       yarn.Resource{MemoryMB: int64(b.Resource.Memory), VCores: int64(b.Resource.VCores)},
	}
	if b.Unmanaged {
		return s, errors.New("unmanaged-AM is true, but the embedded cluster launches every ApplicationMaster itself")
	}
	s.Tags, err = checkTags(b.Tags.Tag)
	if err != nil {
		return s, fmt.Errorf("application-tags: %w", err)
	}
	s.Launch, err = b.Launch.check()
	if err == nil && !s.inProcess() {
		err = nodemanager.CheckLaunch(s.Launch)
	}
	if err != nil {
		return s, fmt.Errorf("am-container-spec: %w", err)
	}
	if err := errors.Join(s.checkNames(), s.checkResource(maximum)); err != nil {
		return s, err
	}
	if !s.inProcess() {
		s.Resource = atLeastMinimum(s.Resource)
	}
	return s, nil
}

// atLeastMinimum raises an ask to the smallest container, as Hadoop does.
func atLeastMinimum(r yarn.Resource) yarn.Resource {
	return yarn.Resource{MemoryMB: cmp.Or(r.MemoryMB, 1), VCores: cmp.Or(r.VCores, 1), GPUs: r.GPUs}
}

func (s submission) checkNames() error {
	for _, name := range []struct{ field, value string }{
		{"application-name", s.Name}, {"application-type", s.Type}, {"user.name", s.User}, {"queue", s.Queue},
		{"app-node-label-expression", s.Label}, {"am-container-node-label-expression", s.MasterLabel},
	} {
		if len(name.value) > maxNameBytes {
			return fmt.Errorf("%s has %d bytes; the limit is %d", name.field, len(name.value), maxNameBytes)
		}
	}
	return nil
}

func (s submission) checkResource(maximum yarn.Resource) error {
	if r := s.Resource; r.MemoryMB < 0 || r.VCores < 0 || r.MemoryMB > maximum.MemoryMB || r.VCores > maximum.VCores {
		return fmt.Errorf("resource is %d MB and %d vcores; allowed are 0 to %d MB and 0 to %d vcores", r.MemoryMB, r.VCores, maximum.MemoryMB, maximum.VCores)
	}
	return nil
}

func checkTags(given []string) ([]string, error) {
	var tags []string
	for _, tag := range given {
		if tag == "" || len(tag) > maxTagBytes || strings.ContainsFunc(tag, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, fmt.Errorf("%.120q must be 1 to %d printable ASCII characters", tag, maxTagBytes)
		}
		tags = append(tags, strings.ToLower(tag))
	}
	slices.Sort(tags)
	tags = slices.Compact(tags)
	if len(tags) > maxTags {
		return nil, fmt.Errorf("there are %d tags; the limit is %d", len(tags), maxTags)
	}
	return tags, nil
}

func (b launchBody) check() (yarn.LaunchContext, error) {
	launch := yarn.LaunchContext{
		Command: strings.Join(b.Commands.Command, " "),
		Env:     map[string]string{},
		Files:   map[string]yarn.LocalFile{},
		Secrets: map[string][]byte{},
	}
	for _, entry := range b.Env.Entry {
		launch.Env[entry.Key] = entry.Value
	}
	for _, entry := range b.Files.Entry {
		file := entry.Value
		if !strings.EqualFold(cmp.Or(file.Type, "FILE"), "FILE") {
			return launch, fmt.Errorf("the local resource %q has the type %q; the embedded cluster takes only FILE", entry.Key, file.Type)
		}
		launch.Files[entry.Key] = yarn.LocalFile{URL: file.Resource, Size: int64(file.Size), ModifiedMillis: int64(file.Timestamp)}
	}
	for _, entry := range b.Credentials.Secrets.Entry {
		// Hadoop reads both alphabets, padded or not.
		text := strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(entry.Value)
		secret, err := base64.RawStdEncoding.DecodeString(text)
		if err != nil {
			return launch, fmt.Errorf("the secret %q is not base64", entry.Key)
		}
		launch.Secrets[entry.Key] = secret
	}
	return launch, nil
}

// Hadoop's JSON comes by way of XML, so its clients may quote numbers and
// booleans, and send a list of one as its element.

type entries[T any] struct {
	Entry list[struct {
		Key   string `json:"key"`
		Value T      `json:"value"`
	}] `json:"entry"`
}

type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || string(data) == "null" {
		return json.Unmarshal(data, (*[]T)(l))
	}
	*l = make(list[T], 1)
	return json.Unmarshal(data, &(*l)[0])
}

type integer int64

func (i *integer) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseInt(unquoted(data, "0"), 10, 64)
	if err != nil {
		return mismatch[int64](data)
	}
	*i = integer(value)
	return nil
}

type boolean bool

func (b *boolean) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseBool(unquoted(data, "false"))
	if err != nil {
		return mismatch[bool](data)
	}
	*b = boolean(value)
	return nil
}

func unquoted(data []byte, ifNull string) string {
	if string(data) == "null" {
		return ifNull
	}
	return strings.Trim(string(data), `" `)
}

// mismatch is an error to which encoding/json adds the field's path.
func mismatch[T any](data []byte) error {
	return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.60s", data), Type: reflect.TypeFor[T]()}
}
