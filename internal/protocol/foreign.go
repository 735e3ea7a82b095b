package protocol

import "fmt"

// ForeignHold is a GPU of a node that a job of another server has: one on the same
// machine that shares no ledger with this one. Or an ended task has left processes on it.
type ForeignHold struct {
	GPU int `json:"gpu"`
	// User and PID are those of the process that holds it. They are zero if unknown.
	User string `json:"user,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Leftover says that the task was this cluster's own, and has ended.
	Leftover bool `json:"leftover,omitempty"`
}

// Holder completes "GPU 0 is held by …".
func (h ForeignHold) Holder() string {
	if h.Leftover {
		return fmt.Sprintf("processes that an ended task has left (user %s)", h.User)
	}
	if h.PID == 0 {
		return "another server's job"
	}
	return fmt.Sprintf("another server's job (user %s, pid %d)", h.User, h.PID)
}
