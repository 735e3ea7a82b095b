package protocol

import "time"

// LogsPath is the service's route that takes a LogsOffer and returns LogsTaken. It needs a
// container's Bearer header.
const LogsPath = "/v1/Internal/Logs"

// LogsOffer asks the leading server to bring its copy of the caller's logs up to date.
type LogsOffer struct {
	// Address is the host:port at which the caller serves them, if it does, and Node that of its
	// node's web server.
	Address string `json:"address,omitempty"`
	Node    string `json:"node"`
	// Whole says that they will not grow again.
	Whole bool `json:"whole,omitempty"`
}

// LogsTaken answers a LogsOffer.
type LogsTaken struct {
	// Copied is false from a server that does not lead, or could not copy them.
	Copied bool `json:"copied"`
	// Pause is how long to wait before the next offer, unless that is the last.
	Pause time.Duration `json:"pause,omitempty"`
}
