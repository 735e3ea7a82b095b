package framework

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/syntax"
)

// otherNames holds what Slurm, Kubernetes, Compose and Heddle's own flags call a
// field, where no spelling would lead from one name to the other.
var otherNames = map[string][]string{
	"gpuNumber":       {"gpu", "gpus", "ngpus", "num_gpus", "gpu_count", "gpus_per_task", "gpus_per_node", "gres", "accelerators", "nvidia.com/gpu"},
	"cpuNumber":       {"cpu", "cpus", "ncpus", "num_cpus", "cpu_count", "cpus_per_task", "cores", "vcores", "vcpus"},
	"memoryMB":        {"memory", "mem", "ram", "memory_gb", "memory_gib", "mem_limit"},
	"entryPoint":      {"command", "commands", "cmd", "run", "script", "exec", "args"},
	"taskNumber":      {"replicas", "instances", "tasks", "ntasks", "num_tasks", "task_count", "count", "workers", "num_workers", "nodes", "nnodes", "num_nodes", "parallelism"},
	"maxRetryCount":   {"retries", "retry", "max_retries", "retry_count", "max_restarts", "backoff_limit"},
	"maxRunTimeSec":   {"time", "time_limit", "timeout", "walltime", "active_deadline_seconds"},
	"env":             {"environment", "envs", "env_vars", "variables"},
	"sourceLocations": {"source", "sources", "files", "code"},
	"portDefinitions": {"port", "ports"},
	"taskNodeGpuType": {"gpu_type", "gpu_model"},
	"taskNodeLabel":   {"label", "node_label", "node_selector", "partition"},
	"workingDir":      {"cwd", "chdir", "workdir", "working_directory"},
	"outputDir":       {"output", "outputs", "outdir"},
	"processes":       {"procs", "nproc", "nproc_per_node"},
	"stopGraceSec":    {"grace", "stop_grace_period", "termination_grace_period_seconds"},
	"dependsOn":       {"after", "needs", "requires"},
	"taskRoles":       {"roles", "services"},
	"resource":        {"resources", "requests", "limits"},
	"runtime":         {"framework"},
}

func (r *reader) unknownKey(at place, member syntax.Member, shape *shape) {
	// Editors read $schema, and x- keys are a place for YAML anchors.
	if strings.HasPrefix(member.Key, "x-") || at.path == "" && member.Key == "$schema" {
		return
	}
	var meant candidate
	if !r.counting && len(r.problems)+len(r.warnings) <= 2*maxProblems {
		meant = r.guess(member.Key, shape)
	}
	if !r.strict {
		r.warn(at.member(member), "is unknown and ignored%s", meant.hint(member.Key))
		return
	}
	hint := cmp.Or(meant.hint(member.Key), "; the keys here are "+strings.Join(shape.names, ", ")+", and any that starts with x-")
	r.fail(Invalid, at.member(member), "is an unknown key, whose value is %s%s", member.Value, hint)
	if meant.home == "" {
		r.misspelt = append(r.misspelt, at.key(meant.name).path)
	}
}

// candidate is a field that an unknown key may stand for.
type candidate struct {
	name string
	// home tells the way to the field's object. It is empty for the object that has the key.
	home string
}

func (c candidate) hint(key string) string {
	switch {
	case c.name == "":
		return ""
	case c.home == "":
		return "; did you mean " + c.name + "?"
	case c.name == key:
		return "; it belongs " + c.home
	}
	return "; did you mean " + c.name + "? It belongs " + c.home
}

// guess finds the field that was meant by a key that the shape lacks, or returns none.
func (r *reader) guess(key string, shape *shape) candidate {
	candidates := shape.candidates("", "under ")
	for _, outer := range slices.Backward(r.enclosing) {
		for _, name := range outer.shape.names {
			candidates = append(candidates, candidate{name, "further out, in " + cmp.Or(outer.path, "the top level")})
		}
		candidates = append(candidates, outer.shape.nested(outer.path, "further out, in ")...)
	}
	names := make([]string, len(candidates))
	for i, c := range candidates {
		names[i] = c.name
	}

	folded := syntax.Fold(key)
	isKey := func(name string) bool { return syntax.Fold(name) == folded }
	isOtherName := func(name string) bool { return slices.ContainsFunc(otherNames[name], isKey) }
	first := func(names []string, matches func(string) bool) string {
		if i := slices.IndexFunc(names, matches); i >= 0 {
			return names[i]
		}
		return ""
	}
	// Some other names, such as time, are also the start of a field here, which is then nearer.
	startsWithKey := func(name string) bool { return len(folded) > 3 && strings.HasPrefix(syntax.Fold(name), folded) }
	name := cmp.Or(
		first(shape.names, isKey), first(shape.names, isOtherName), first(names, isKey),
		first(shape.names, startsWithKey), first(names, isOtherName),
		syntax.Nearest(key, shape.names), syntax.Nearest(key, names))
	if name == "" {
		return candidate{}
	}
	return candidates[slices.Index(names, name)]
}

// candidates lists the fields of the object at path, and then those of the objects in it.
func (s *shape) candidates(path, way string) (found []candidate) {
	home := ""
	if path != "" {
		home = way + path
	}
	for _, name := range s.names {
		found = append(found, candidate{name, home})
	}
	return append(found, s.nested(path, way)...)
}

// rarelyMeant are the objects whose fields have the names of more common ones, such as a
// health check's entryPoint, and those that only programs write.
var rarelyMeant = []string{"taskServiceHealthCheck", "amResource", "caller", "user", "namespaceAcls"}

func (s *shape) nested(path, way string) (found []candidate) {
	for _, field := range s.fields {
		goType, inner := field.goType, strings.TrimPrefix(path+"."+field.name, ".")
		if goType.Kind() == reflect.Map {
			goType = goType.Elem()
			inner += ".NAME"
		}
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		if shapes[goType] != nil && !slices.Contains(rarelyMeant, field.name) {
			found = append(found, shapes[goType].candidates(inner, way)...)
		}
	}
	return found
}
