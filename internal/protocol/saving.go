package protocol

import (
	"strconv"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/outputs"
)

// SavePath takes a SaveReport and returns a SaveOrder. It works as SyncPath does, beside
// it, for jobs whose executors mirror their outputs.
//
//	before a run:  Restore ─► Go
//	during it:     Rest ─► Scan ─► Scan ─► Scan ─► Stage ─► Rest …
const SavePath = "/v1/save"

// Mirror is how an executor keeps a task's local output folder.
type Mirror struct {
	Place outputs.Place `json:"place"`
	// Gang says that the task restarts with others, so all go back to their last commit
	// if one is lost.
	Gang bool `json:"gang,omitempty"`
	// First is the Spec.Task of the gang's first member.
	First string `json:"first,omitempty"`
	// Alone says that the task is one of too many to be saved together. Its executor
	// calls only when it has something to save.
	Alone bool `json:"alone,omitempty"`
}

// SaveState is how far a run has come.
type SaveState string

// The states of a run. Warming is Restoring while its gang still gathers.
const (
	Warming   SaveState = "warming"
	Restoring SaveState = "restoring"
	Writing   SaveState = "writing"
	Ended     SaveState = "ended"
)

// SaveReport is the state of a task's output folder.
type SaveReport struct {
	// Seen is the ID of the last order that has arrived, and Done of the last that is done.
	Seen   string `json:"seen,omitempty"`
	Done   string `json:"done,omitempty"`
	Serial int64  `json:"serial"`

	Run   int       `json:"run"`
	State SaveState `json:"state"`
	Alone bool      `json:"alone,omitempty"`
	// Has is the Version that the folder was restored to, if it is known.
	Has *string `json:"has,omitempty"`
	// Dirty asks for a commit.
	Dirty bool `json:"dirty,omitempty"`
	// Renames says that the run has renamed a folder.
	Renames bool `json:"renames,omitempty"`
	// Spoiled says that the folder lacks a file that its task had finished, and so tears its gang.
	Spoiled bool `json:"spoiled,omitempty"`

	// Still answers Scan: nothing has changed since the last, but that logs have grown. It
	// answers Stage too: the files were still as they had been scanned.
	Still bool `json:"still,omitempty"`
	// Changes answers Stage with the name of the staged outputs.Changes, if there are any.
	Changes string `json:"changes,omitempty"`
	// Error is why the order that is Done has failed.
	Error string `json:"error,omitempty"`
}

// SaveStep is what an AM wants done with an output folder.
type SaveStep string

// The steps.
const (
	Restore SaveStep = "restore"
	// Go says that the folder is up to date.
	Go   SaveStep = "go"
	Rest SaveStep = "rest"
	Scan SaveStep = "scan"
	// Stage sends what the last scan but one has found.
	Stage SaveStep = "stage"
	// GiveUp ends the wait of a run that has ended, or has yet to start.
	GiveUp SaveStep = "giveUp"
)

// SaveOrder is an AM's answer to a SaveReport.
type SaveOrder struct {
	Epoch framework.Epoch `json:"epoch"`
	ID    string          `json:"id"`
	Run   int             `json:"run"`
	Step  SaveStep        `json:"step"`
	// Now is the AM's clock, in epoch milliseconds.
	Now int64 `json:"now"`

	// Staging, Version and Empty are those of the outputs.Store.
	Staging string `json:"staging,omitempty"`
	Version string `json:"version,omitempty"`
	Empty   bool   `json:"empty,omitempty"`
	// Committed is the last commit that may hold this task's changes.
	Committed Commit `json:"committed,omitzero"`

	// Commit, with Stage, is the id that the changes will get.
	Commit string `json:"commit,omitempty"`
	// SeveralRename, with Stage, says that more than one task renames folders. Each then most
	// likely rotates its own, and a name that it uses again says nothing of the others' files.
	SeveralRename bool `json:"severalRename,omitempty"`
	// Pause, with Scan, suspends the task until its files are staged.
	Pause bool `json:"pause,omitempty"`
	// Torn says that a member of the gang was lost with what it had not saved.
	Torn bool `json:"torn,omitempty"`
	// Reason goes with GiveUp.
	Reason string `json:"reason,omitempty"`
}

// Commit is a change of the outputs.Store's Version.
type Commit struct {
	ID string `json:"id,omitempty"`
	// After is the Version before it. It is set only if no other task had a part in it.
	After *string `json:"after,omitempty"`
}

// Savers is what an AM's job tells the part of the AM that saves outputs.
type Savers struct {
	// Changes are in the order in which they happened.
	Changes []Saver
	// Torn says that a member of the gang was lost with what it had not saved.
	Torn bool
}

// Saver is a run that has been told to start, or has Ended.
type Saver struct {
	Container   string
	Run         int
	Gang, Alone bool
	// Inherited says that an earlier AM started it, and Lost that it ended without saving.
	Inherited, Ended, Lost bool
}

// StagingName is a run's folder in SaveOrder.Staging.
func StagingName(container string, run int) string { return container + "." + strconv.Itoa(run) }

// OutputsActivity is the ActivitySource of a run that restores or saves its outputs.
const OutputsActivity = "outputs"
