package simulation

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

// operator submits and edits frameworks, and remembers what was acknowledged.
type operator struct {
	cluster
	// requests is a session that loses calls and replies, as a server's does.
	requests *zkstore.Store
	random   *rand.Rand
	// names are the storm's workloads.
	names  []string
	wanted map[string]*framework.Descriptor
}

// insist repeats a request until it is acknowledged.
func (o operator) insist(request func() error) {
	err := request()
	for errors.Is(err, zkstore.ErrUnavailable) {
		err = request()
	}
	must.Succeed(o.t, err)
}

func (o operator) put(name string) {
	o.insist(func() error { return o.putThrough(o.requests, name, *o.wanted[name]) })
}

func (o operator) dawdle(limit time.Duration) {
	time.Sleep(time.Duration(o.random.Int64N(int64(limit))))
}

func (o operator) submit(name string) {
	o.wanted[name] = new(describe(o.t, workloads[name]))
	if role := o.wanted[name].TaskRoles["worker"]; role != nil && role.Sizes().Elastic() {
		o.Disturb(name) // It restarts itself to grow, and to make room.
	}
	o.put(name)
}

func (o operator) remove(name string) {
	o.Disturb(name)
	o.insist(func() error { return o.requests.DeleteRequest(o.ctx, name) })
	delete(o.wanted, name)
	if name == stubborn {
		o.hurry(name)
	}
}

func (o operator) edit(name string) {
	descriptor := o.wanted[name]
	if descriptor == nil {
		o.submit(name)
		return
	}
	roleName := editedRoles[name]
	role := descriptor.TaskRoles[roleName]
	edit := []string{"scale", "scale", "scale", "roll", "roll", "migrate", "migrate", "upgrade", "stop", "delete", "recreate"}[o.random.IntN(11)]
	if descriptor.Runtime != "" && o.random.IntN(3) == 0 {
		edit = "add or remove a role"
	}
	if o.random.IntN(3) == 0 {
		o.Inject(crashMasterOf(name), nil, 0)
	}
	o.Inject(func(w *World, _ func(int) int, _ time.Duration) {
		w.note("the operator does this to %s: %s", name, edit)
	}, nil, 0)
	o.Disturb(name)
	switch edit {
	case "scale":
		role.TaskNumber = max(1, role.MinTaskNumber) + o.random.IntN(3)
	case "add or remove a role":
		toggleMaster(descriptor)
	case "roll":
		role.TaskService.Version++
	case "upgrade":
		descriptor.Version++
	case "stop":
		descriptor.ExecutionType = framework.Stop
	case "migrate":
		if tasks := o.tasks(name, roleName); len(tasks) > 0 && tasks[0].ContainerID != nil {
			must.Succeed(o.t, o.Store.PutMigration(o.ctx, name, *tasks[0].ContainerID, framework.Migration{AntiAffinityLevel: new(framework.NodeLevel)}))
		}
		return
	default:
		o.remove(name)
		if edit == "recreate" {
			o.submit(name)
		}
		return
	}
	o.put(name)
}
