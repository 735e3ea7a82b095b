package admission

import (
	"encoding/json"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/yarn"
)

// Need is the part of a descriptor that decides when its job can start. It never changes.
type Need struct {
	// bare has only the user and the platform's parameters.
	bare       framework.Descriptor
	masterSize yarn.Resource
	roles      []role
	allowed    map[string]framework.GPUSet
	wantsGPUs  bool
	small      bool
	// total is what all the tasks take.
	total yarn.Resource
	// key is the same for needs that are.
	key string
}

// role exports its fields for the sake of Need.key.
type role struct {
	Name           string
	Tasks          int
	Resource       framework.Resource
	Label, GPUType *string
	SamePort       bool
	// First says that it waits for no other role, and InGang that the job is of no use without all of it.
	First, InGang bool
}

// NeedOf reads a descriptor. Master is the size of the AM's container, or zero if it takes none.
func NeedOf(descriptor *framework.Descriptor, master yarn.Resource) *Need {
	n := &Need{
		bare:       framework.Descriptor{User: descriptor.User, Platform: descriptor.Platform},
		masterSize: master, allowed: descriptor.AllowedGPUs(), small: capacity.IsSmall(descriptor),
	}
	plan := runtimes.NewPlan(descriptor)
	members := plan.Gang.Members
	// Members start together, so all of them wait for the roles outside that any depends on.
	membersWait := slices.ContainsFunc(members, func(name string) bool { return awaitsOthers(descriptor, name, members) })
	for _, name := range plan.Roles {
		spec := descriptor.TaskRoles[name]
		r := role{
			Name: name, Tasks: plan.Sizes(name, spec).Least, Resource: spec.TaskService.Resource, SamePort: spec.Platform.SamePortAllocation,
			Label: descriptor.NodeLabel(spec), GPUType: descriptor.GPUType(spec),
			First: !awaitsOthers(descriptor, name, nil),
		}
		if members.Has(name) {
			r.First = !membersWait
		}
		r.InGang = r.First && plan.Gang.Barrier.Has(name)
		if membersWait { // The roles before them may have ended by the time that they start.
			r.InGang = members.Has(name)
		}
		n.wantsGPUs = n.wantsGPUs || r.Resource.GPUNumber > 0
		n.total = n.total.Plus(capacity.Amount(r.Resource, r.Tasks))
		if r.Tasks > 0 {
			n.roles = append(n.roles, r)
		}
	}
	key, _ := json.Marshal([]any{n.bare.User, n.bare.Platform, master, n.roles, n.allowed, n.wantsGPUs}) // Parts of a descriptor always encode.
	n.key = string(key)
	return n
}

// awaitsOthers reports whether a role depends on one that has tasks, and is none of its peers.
func awaitsOthers(descriptor *framework.Descriptor, name string, peers runtimes.Roles) bool {
	return slices.ContainsFunc(descriptor.TaskRoles[name].DependsOn, func(other string) bool {
		spec := descriptor.TaskRoles[other]
		return spec != nil && spec.TaskNumber > 0 && !peers.Has(other)
	})
}

// demand is a Need in the terms of one snapshot. Jobs with the same need share it.
type demand struct {
	*Need
	tenant capacity.Tenant
	master capacity.Containers
	// starts are the sets of tasks of which any one lets the job start: its gang, or else one
	// task of any role that waits for no other. A job without tasks has one empty set.
	starts []tasks
	// first is all that its AM asks for at once, the gang first.
	first tasks
	// outlook is nil until it is needed.
	outlook *outlook
}

// tasks are some tasks of a job, role by role.
type tasks []part

type part struct {
	role *role
	capacity.Member
}

func (t tasks) gang() capacity.Gang {
	gang := make(capacity.Gang, len(t))
	for i := range t {
		gang[i] = t[i].Member
	}
	return gang
}

func (t tasks) containers() []capacity.Containers { return t.gang().Containers() }

func (t tasks) count() (n int) {
	for i := range t {
		n += t[i].Tasks
	}
	return n
}

func (p part) only(tasks int) part {
	p.Tasks = tasks
	return p
}

func (p *pass) demandOf(n *Need) *demand {
	if d := p.demands[n.key]; d != nil {
		return d
	}
	s := p.snapshot
	d := &demand{Need: n, tenant: s.TenantOf(&n.bare)}
	d.master = s.MasterOf(&n.bare, d.tenant.Queue)
	d.master.Each = n.masterSize
	var gang, loose tasks
	for i := range n.roles {
		r := &n.roles[i]
		request := s.Request(r.Resource, s.Label(r.Label, d.tenant.Queue), s.GPUType(r.GPUType, p.settings))
		request.NoGPUNodes = !n.wantsGPUs && !p.settings.AllowCPUJobOnGPUNode
		whole := part{r, capacity.Member{Request: request, Tasks: r.Tasks, SamePort: r.SamePort, Alone: n.bare.Platform.AntiaffinityAllocation}}
		switch {
		case r.InGang:
			gang = append(gang, whole)
		case r.First:
			loose = append(loose, whole)
			d.starts = append(d.starts, tasks{whole.only(1)})
		}
	}
	if len(gang) > 0 || len(loose) == 0 {
		d.starts = []tasks{gang}
	}
	d.first = slices.Concat(gang, loose)
	p.demands[n.key] = d
	return d
}

// candidate is a job in one pass.
type candidate struct {
	*Job
	*demand
	// load and holdings are those of its queue and of its user.
	load, holdings *share
	// bound says that it was admitted before this pass, so that its AM keeps to the stored reservations.
	bound bool
	// starved says that it has waited for am.starved-after.
	starved bool
}

func (c *candidate) sameTenant(other *candidate) bool {
	return c.tenant.Queue == other.tenant.Queue && c.tenant.User == other.tenant.User
}

// pending is the job as the ledger and the AMs know it.
func (c *candidate) pending() ledger.PendingJob {
	return ledger.PendingJob{
		Application: ledger.WaitingKey(c.Name), Framework: c.Name, Queue: c.tenant.Queue, User: c.tenant.User,
		Submitted: c.Submitted, WantsGPUs: c.wantsGPUs, Small: c.small, Starved: c.starved,
	}
}
