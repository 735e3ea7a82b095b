package job_test

import "github.com/heddle/heddle/am/internal/job"

// hangDriver is the driver's part for hangs and silence.
type hangDriver struct{}

// doHang knows the commands about hangs and silence.
func (d *driver) doHang(command string, _ []string) job.Event {
	d.t.Fatalf("there is no command %q", command)
	return nil
}

// actOnHangs tells of the saved flag and report, and answers for the executors.
func (d *driver) actOnHangs(job.Ready) {}
