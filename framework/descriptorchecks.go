package framework

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
)

// maxTaskPorts bounds one task's ports, which its status lists one by one.
const maxTaskPorts = 4096

// maxTensorFlowTasks keeps TF_CONFIG, at up to 24 bytes for each task's address,
// within the 128 KiB that Linux allows a variable.
const maxTensorFlowTasks = 5000

func (d *Descriptor) check(r *reader, at place) {
	checkContainerRuntime(r, at.key("env"), d.Env)
	d.checkSecrets(r, at.key("secrets"))
	d.checkElastic(r, at)
	roles := at.key("taskRoles")
	if roles.node == nil {
		return
	}
	graph := dependencies{r, d.TaskRoles, map[string]place{}, map[string]visit{}, d.Runtime != ""}
	for _, member := range roles.node.Members {
		graph.places[member.Key] = roles.member(member)
	}
	for _, name := range slices.Sorted(maps.Keys(d.TaskRoles)) {
		graph.walk([]string{name})
	}
	tasks := 0
	for _, role := range d.TaskRoles {
		if role != nil {
			tasks += role.TaskNumber
		}
	}
	if d.Runtime == TensorFlow && tasks > maxTensorFlowTasks {
		r.fail(Invalid, at.key("runtime"), "is %s, whose TF_CONFIG can list at most %d tasks, but the roles have %d", d.Runtime, maxTensorFlowTasks, tasks)
	}
}

type visit int

const (
	unvisited visit = iota
	onTrail
	finished
)

// dependencies searches dependsOn, depth first, for cycles and unknown roles.
type dependencies struct {
	reader     *reader
	roles      map[string]*TaskRole
	places     map[string]place
	visits     map[string]visit
	hasRuntime bool
}

func (g dependencies) walk(trail []string) {
	name := trail[len(trail)-1]
	role := g.roles[name]
	if g.visits[name] != unvisited || role == nil {
		return
	}
	g.visits[name] = onTrail
	at := g.places[name].key("dependsOn")
	for i, needed := range role.DependsOn {
		switch _, known := g.roles[needed]; {
		case len(g.reader.problems) > maxProblems:
		case !known:
			g.reader.fail(Invalid, at.item(i), "%.80q is not a role; the roles are %.300s", needed, strings.Join(slices.Sorted(maps.Keys(g.roles)), ", "))
		case !g.hasRuntime && g.roles[needed] != nil && g.roles[needed].MinTaskNumber > 0:
			g.reader.fail(Invalid, at.item(i), "%.80q has a minTaskNumber, but without a runtime a role that another waits for is outside the gang", needed)
		case g.visits[needed] == onTrail:
			cycle := strings.Join(trail[slices.Index(trail, needed):], " -> ")
			g.reader.fail(Invalid, at.item(i), "closes a cycle: %.1000s -> %s", cycle, needed)
		default:
			g.walk(append(trail, needed))
		}
	}
	g.visits[name] = finished
}

// A health check that cannot work is only a warning: FrameworkLauncher stored
// any and ran none.
func (h *HealthCheck) check(r *reader, at place) {
	key, target := "entryPoint", h.EntryPoint
	if h.HealthCheckType == WebCheck {
		key = "webUrl"
		target = h.WebURL
	}
	if target == nil || *target == "" {
		r.warn(at, "has no effect, since a %s check needs %s", h.HealthCheckType, key)
	}
}

// A bad source is only a warning: clients of FrameworkLauncher expect it to be
// stored, and to fail the application at launch.
func (s *TaskService) check(r *reader, at place) {
	checkContainerRuntime(r, at.key("env"), s.Env)
	s.checkProcesses(r, at)
	sources := at.key("sourceLocations")
	taken := map[string]bool{}
	for i, location := range s.SourceLocations {
		source, err := ParseSource(location)
		switch base := path.Base(location); {
		case location != "" && (base == "." || base == ".."): // a folder that the CLI uploads under its real name
		case err != nil:
			r.warn(sources.item(i), "will fail the launch: %.400v", err)
		case taken[source.Name]:
			r.warn(sources.item(i), "will fail the launch: an earlier source is also called %q", source.Name)
		}
		taken[source.Name] = true
	}
	if strings.Contains(s.EntryPoint, "\r\n") {
		r.warn(at.key("entryPoint"), "has Windows line ends, which bash reads as part of the command")
	}
}

func (res *Resource) check(r *reader, at place) {
	// A user may fetch a stored descriptor, change its memory and leave defaulted set. The new
	// value is then to be enforced.
	res.Defaulted = res.Defaulted && res.MemoryMB == defaultTaskMemoryMB
	if res.GPUNumber > MaxGPUs {
		r.warn(at.key("gpuNumber"), "is %d, but no node can have more than %d GPUs; a task runs on one node", res.GPUNumber, MaxGPUs)
	}
	if named := res.GPUAttribute.Len(); named > 0 && named != res.GPUNumber {
		r.fail(Invalid, at.key("gpuAttribute"), "names %d GPUs (%s), but gpuNumber is %d", named, res.GPUAttribute, res.GPUNumber)
	}
}

func (defs *PortDefinitions) read(r *reader, at place) {
	*defs = nil
	total := 0
	for _, member := range r.entries(at, namePattern) {
		def := PortDefinition{Label: member.Key}
		r.value(at.member(member), reflect.ValueOf(&def).Elem(), &rule{})
		total += def.Count
		if total > maxTaskPorts {
			r.fail(Invalid, at, "asks for more than the limit of %d ports a task", maxTaskPorts)
			return
		}
		if def.Count == 0 {
			continue // already reported
		}
		if i := slices.IndexFunc(*defs, def.overlaps); i >= 0 {
			r.warn(at.member(member), "overlaps %s, so both labels get the same port", (*defs)[i].Label)
		}
		*defs = append(*defs, def)
	}
}

func (def PortDefinition) overlaps(other PortDefinition) bool {
	return def.Start > 0 && other.Start > 0 && def.Start < other.Start+other.Count && other.Start < def.Start+def.Count
}

func (def *PortDefinition) check(r *reader, at place) {
	if last := def.Start + def.Count - 1; last > MaxPort {
		r.fail(Invalid, at, "runs from %d to %d, past the last port, %d", def.Start, last, MaxPort)
	}
}
