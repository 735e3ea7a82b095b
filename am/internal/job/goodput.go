package job

import (
	"time"

	"github.com/heddle/heddle/internal/protocol"
)

// goodputWatch is what the account of the job's time needs. Its rules follow once the job calls these.
type goodputWatch struct{}

func (*Job) noteCommand(*task, protocol.Report) {}
func (*Job) noteHang(time.Time)                 {}
func (*Job) noteEnd(*task, result)              {}
func (*Job) noteRestart(string)                 {}
func (*Job) noteRetry(*task)                    {}
func (*Job) accountTime()                       {}
