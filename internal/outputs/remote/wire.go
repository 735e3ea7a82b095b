// Package remote is an outputs.Tree that a Heddle server holds, for containers on a
// cluster with no HDFS. tree.go is the containers' side, and serve.go the server's.
//
// Each call of the Tree is one POST to Path and the operation's name. Its arguments are
// in the query, and a file's content is the body of the request or of the answer.
package remote

import (
	"io/fs"
	"time"

	"github.com/heddle/heddle/internal/outputs"
)

// Path is followed by the name of an operation.
const Path = "/v1/Internal/Outputs/"

const (
	statOperation    = "Stat"
	readDirOperation = "ReadDir"
	openOperation    = "Open"
	createOperation  = "Create"
	renameOperation  = "Rename"
	removeOperation  = "RemoveAll"
)

// stallTimeout is how long either side waits for the other to move.
const stallTimeout = time.Minute

// wireEntry has bytes for text, since JSON's strings hold only UTF-8.
type wireEntry struct {
	Name     []byte      `json:"name"`
	Mode     fs.FileMode `json:"mode"`
	Size     int64       `json:"size,omitempty"`
	Modified int64       `json:"modified,omitempty"`
	Target   []byte      `json:"target,omitempty"`
}

func toWire(e outputs.Entry) wireEntry {
	return wireEntry{[]byte(e.Name), e.Mode, e.Size, e.Modified, []byte(e.Target)}
}

func (e wireEntry) entry() outputs.Entry {
	return outputs.Entry{Name: string(e.Name), Mode: e.Mode, Size: e.Size, Modified: e.Modified, Target: string(e.Target)}
}

// failure is an error of the server's Tree. The API's own refusals have a message too,
// but no cause: its "not found" does not mean that a file is missing.
type failure struct {
	Message string `json:"message"`
	Cause   string `json:"cause,omitempty"`
}

var causes = map[string]error{"missing": fs.ErrNotExist, "exists": fs.ErrExist, "invalid": fs.ErrInvalid}

func (f *failure) Error() string { return f.Message }

func (f *failure) Unwrap() error { return causes[f.Cause] }
