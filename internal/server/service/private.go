package service

import (
	"encoding/json"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/zkstore"
)

// privateState is the private part of a framework's record: all that a new leader needs
// beyond the status. Times are epoch milliseconds, and 0 is "not set".
type privateState struct {
	// Seen is the last write of the request that the record takes into account.
	Seen int64 `json:"seen"`
	// Update is the last Request.Update that is owed no further application.
	Update int `json:"update,omitempty"`
	// ShortAttempts counts the latest attempts in a row that have ended soon after their start.
	ShortAttempts int `json:"shortAttempts,omitempty"`
	// Recalled is the Seen of the request whose admission was last taken back.
	Recalled int64 `json:"recalled,omitempty"`

	attemptState
}

// attemptState is the part of the private state that each new attempt clears.
type attemptState struct {
	// Binaries are those that the application may have been submitted with.
	Binaries     []string `json:"binaries,omitempty"`
	MasterLogURL string   `json:"masterLogUrl,omitempty"`
	// PlacedQueue is where YARN put the application. The status has another after an admin's move.
	PlacedQueue string `json:"placedQueue,omitempty"`
	// TLS says that the application's containers were told how to trust the servers.
	TLS bool `json:"tls,omitempty"`
	// Master is how its AMs reach the store. Earlier releases leave it out.
	Master zkstore.Master `json:"master,omitempty"`
	// EarlierUploads are those that edits have dropped, and that its tasks may still need.
	EarlierUploads []string `json:"earlierUploads,omitempty"`
	// Application is the update.ApplicationFingerprint of what it was submitted with.
	Application string `json:"application,omitempty"`
	// GraceSec is the longest grace period that any of its tasks may have.
	GraceSec int `json:"graceSec,omitempty"`
	// Ending is why the service wants the application to end. It stays even if the user
	// undoes the request, since the AM may already be acting on it.
	Ending ending `json:"ending,omitempty"`
	// KillAt is when an application that should be ending has had long enough.
	KillAt int64 `json:"killAt,omitempty"`
	// MissingSince is when the RM first said that it does not know the application.
	MissingSince int64 `json:"missingSince,omitempty"`
	// StuckSince is when its AM was first seen to fail to start.
	StuckSince int64 `json:"stuckSince,omitempty"`
	// MasterFailures is the row of its AMs that have failed.
	MasterFailures masterFailures `json:"masterFailures,omitzero"`
	// RetryAt is when the next attempt may start.
	RetryAt int64 `json:"retryAt,omitempty"`
	// EarlierGoodput is the account before the application, while the status has a provisional one with it.
	EarlierGoodput framework.Goodput `json:"earlierGoodput,omitzero"`
}

// ending is why the service wants an application to end.
type ending string

const (
	endingStopped  ending = "the framework was stopped"
	endingReplaced ending = "the framework has a new version"
	endingDeleted  ending = "the framework was deleted"
	endingRecalled ending = "the framework cannot start, and waits without an application"
)

// privateStateOf returns the zero state if the stored one cannot be read. That costs at
// most a grace period or a back-off, whereas an error would leave the framework stuck.
func privateStateOf(record *zkstore.Record) (state privateState) {
	_ = json.Unmarshal(record.Private, &state)
	return state
}

// UsesTLS reports whether the containers of a record's application can do without plain HTTP.
func UsesTLS(record *zkstore.Record) bool { return privateStateOf(record).TLS }

// atRest reports whether a name needs no step until its request, or its
// parent's, changes.
func atRest(snapshot *zkstore.Snapshot) bool {
	record := snapshot.Record
	if record == nil {
		return snapshot.UID == ""
	}
	if zkstore.IsEarlierRun(snapshot.Name) {
		return true
	}
	if record.UID != snapshot.UID || privateStateOf(record).Seen != snapshot.RequestStat.Modified {
		return false
	}
	return record.Request == nil ||
		record.Status.FrameworkState == framework.FrameworkCompleted && record.Status.FrameworkVersion == record.Request.Descriptor.Version
}
