package capacity

import "github.com/heddle/heddle/selection"

// Neighbours is what the placement of a job's tasks means for its next one.
type Neighbours struct {
	Gang, AntiAffinity bool
	// Remaining counts the tasks that are still to place.
	Remaining int

	hosts    []string
	occupied map[string]string
}

// Occupy notes a host that has one of the job's tasks.
func (n *Neighbours) Occupy(host string) {
	if n.occupied == nil {
		n.occupied = map[string]string{}
	}
	if n.occupied[host] == "" {
		n.occupied[host] = "running another task of this job"
		n.hosts = append(n.hosts, host)
	}
}

// Add notes the placement of one of the remaining tasks.
func (n *Neighbours) Add(host string) {
	n.Occupy(host)
	n.Remaining--
}

// Apply keeps a request close to the job's other tasks, or away from them. The
// result may share its AvoidHosts with n.
func (n *Neighbours) Apply(request selection.Request) selection.Request {
	if n.AntiAffinity {
		request.AvoidHosts = n.occupied
	}
	if n.Gang {
		request.Gang = selection.Gang{Hosts: n.hosts, Remaining: n.Remaining}
	}
	return request
}
