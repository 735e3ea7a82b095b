package update

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// need is what it takes for a live job to follow a change of a field.
type need int

const (
	// nothing is needed where the AM or the service reads the field afresh, or nobody does.
	nothing need = iota + 1
	// newTasks are needed where a task gets the field at its start.
	newTasks
	// newApplication is needed where the field was given to YARN, or binds tasks to each other.
	newApplication
	// newRun is needed where a change would part the job from the outputs that it has so far.
	newRun
	// ownRule marks the fields that have code of their own.
	ownRule
)

// jobFields and roleFields hold every field, by its path. A struct that is listed stands
// for all that is in it.
var jobFields = map[string]need{
	"name":            nothing,
	"description":     nothing,
	"retryPolicy":     nothing,
	"parentFramework": nothing,
	"maxRunTimeSec":   nothing,
	"warmRestart":     nothing,
	"env":             newTasks,
	"secrets":         newTasks,
	"runtime":         newApplication,
	"restartScope":    newApplication,
	"user":            newRun,
	"outputDir":       newRun,
	"version":         ownRule,
	"executionType":   ownRule,
	"taskRoles":       ownRule,
	"caller":          ownRule,

	"platformSpecificParameters.containerConnectionMaxLostCount":   nothing,
	"platformSpecificParameters.containerConnectionMaxExceedCount": nothing,
	"platformSpecificParameters.skipLocalTriedResource":            nothing,
	"platformSpecificParameters.amType":                            nothing,
	"platformSpecificParameters.agentUseHeartbeat":                 nothing,
	"platformSpecificParameters.agentHeartbeatIntervalSec":         nothing,
	"platformSpecificParameters.agentExpiryIntervalSec":            nothing,
	"platformSpecificParameters.agentUseHealthCheck":               nothing,
	"platformSpecificParameters.taskServiceHealthCheck":            newTasks,
	"platformSpecificParameters.taskNodeLabel":                     newTasks,
	"platformSpecificParameters.taskNodeGpuType":                   newTasks,
	"platformSpecificParameters.amResource":                        newApplication,
	"platformSpecificParameters.amNodeLabel":                       newApplication,
	"platformSpecificParameters.queue":                             newApplication,
	"platformSpecificParameters.antiaffinityAllocation":            newApplication,
	"platformSpecificParameters.gangAllocation":                    newApplication,
}

var roleFields = map[string]need{
	"scaleUnitNumber":             ownRule,
	"scaleUnitTimeoutSec":         nothing,
	"taskRetryPolicy":             nothing,
	"applicationCompletionPolicy": nothing,
	"rollingUpdate":               nothing,
	"dependsOn":                   nothing, // But see restart.go.
	"minTaskNumber":               ownRule,
	"growAfterSec":                nothing,
	"spareTaskNumber":             nothing,
	"taskNumber":                  ownRule,

	"platformSpecificParameters.taskNodeLabel":      newTasks,
	"platformSpecificParameters.taskNodeGpuType":    newTasks,
	"platformSpecificParameters.samePortAllocation": newApplication,

	"taskService.stopGraceSec":             nothing,
	"taskService.resource.diskType":        nothing,
	"taskService.resource.diskMB":          nothing,
	"taskService.entryPoint":               newTasks,
	"taskService.sourceLocations":          newTasks,
	"taskService.env":                      newTasks,
	"taskService.workingDir":               newTasks,
	"taskService.progressTimeoutSec":       newTasks,
	"taskService.startupTimeoutSec":        newTasks,
	"taskService.processes":                newTasks,
	"taskService.resource.cpuNumber":       newTasks,
	"taskService.resource.memoryMB":        newTasks,
	"taskService.resource.gpuNumber":       newTasks,
	"taskService.resource.gpuAttribute":    newTasks,
	"taskService.resource.portDefinitions": newTasks,
	"taskService.resource.defaulted":       newTasks,
	"taskService.version":                  ownRule,
}

// values are fields as JSON, by their paths. Those that are empty are left out.
type values map[string]string

// collect adds the fields of a struct that have the given need.
func (v values) collect(rules map[string]need, wanted need, prefix string, from reflect.Value) values {
	for i := range from.NumField() {
		key, _, _ := strings.Cut(from.Type().Field(i).Tag.Get("json"), ",")
		path, field := prefix+key, from.Field(i)
		switch rule := rules[path]; {
		case rule == 0 && field.Kind() == reflect.Struct:
			v.collect(rules, wanted, path+".", field)
		case rule == wanted && !isEmpty(field):
			text, _ := json.Marshal(field.Interface()) // A descriptor always encodes.
			v[path] = string(text)
		}
	}
	return v
}

func isEmpty(field reflect.Value) bool {
	if field.Kind() == reflect.Map || field.Kind() == reflect.Slice {
		return field.Len() == 0
	}
	return field.IsZero()
}

func jobValues(descriptor *framework.Descriptor, wanted need) values {
	return values{}.collect(jobFields, wanted, "", reflect.ValueOf(descriptor).Elem())
}

func roleValues(role *framework.TaskRole, wanted need) values {
	return values{}.collect(roleFields, wanted, "", reflect.ValueOf(role).Elem())
}

// taskValues are all that a role's tasks get at their start. Where a role overrides the job,
// only what its tasks get counts.
func taskValues(descriptor *framework.Descriptor, role *framework.TaskRole) values {
	job, own := *descriptor, *role
	own.Platform.TaskNodeLabel = descriptor.NodeLabel(role)
	own.Platform.TaskNodeGPUType = descriptor.GPUType(role)
	own.TaskService.Env = map[string]string{}
	maps.Copy(own.TaskService.Env, descriptor.Env)
	maps.Copy(own.TaskService.Env, role.TaskService.Env)
	job.Platform.TaskNodeLabel = nil
	job.Platform.TaskNodeGPUType = nil
	job.Env = nil
	all := roleValues(&own, newTasks)
	maps.Copy(all, jobValues(&job, newTasks))
	return all
}

// Fingerprint sums up all that a role's tasks get at their start.
func Fingerprint(descriptor *framework.Descriptor, role *framework.TaskRole) string {
	return taskValues(descriptor, role).sum()
}

// ApplicationFingerprint sums up the job's fields that hold for the length of an application.
func ApplicationFingerprint(descriptor *framework.Descriptor) string {
	return jobValues(descriptor, newApplication).sum()
}

func (v values) sum() string {
	text, _ := json.Marshal(v) // Strings always encode.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// differing names the fields whose values differ, each by the end of its path.
func differing(a, b values) []string {
	var names []string
	for _, path := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		if name := path[strings.LastIndexByte(path, '.')+1:]; a[path] != b[path] {
			names = append(names, cmp.Or(spokenNames[name], name))
		}
	}
	return distinct(names)
}

// spokenNames stand in for the fields that users do not write.
var spokenNames = map[string]string{"defaulted": "resource"}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// changedFields names the fields with the given need that differ, the job's and those of the
// roles that both descriptors have.
func changedFields(old, next *framework.Descriptor, wanted need) []string {
	names := differing(jobValues(old, wanted), jobValues(next, wanted))
	for _, name := range commonRoles(old, next) {
		names = append(names, differing(roleValues(old.TaskRoles[name], wanted), roleValues(next.TaskRoles[name], wanted))...)
	}
	return distinct(names)
}

func changedForTasks(old, next *framework.Descriptor, role string) []string {
	return differing(taskValues(old, old.TaskRoles[role]), taskValues(next, next.TaskRoles[role]))
}

// editedFiles names the files that a role reads in place, and that have changed. One that was
// not there at the last submission has most likely been written by the job.
func editedFiles(old, next *framework.Descriptor, role string) (names []string) {
	before := ptr.Value(old.Caller).Files[role]
	for file, digest := range ptr.Value(next.Caller).Files[role] {
		if before[file] != "" && before[file] != digest {
			names = append(names, filepath.Base(file))
		}
	}
	return distinct(names)
}

// HealthCheck is a job's health check, if it has something to probe.
func HealthCheck(descriptor *framework.Descriptor) *framework.HealthCheck {
	check := descriptor.Platform.TaskServiceHealthCheck
	if check == nil {
		return nil
	}
	probe := check.EntryPoint
	if check.HealthCheckType == framework.WebCheck {
		probe = check.WebURL
	}
	if ptr.Value(probe) == "" {
		return nil
	}
	return check
}

func roleNames(descriptor *framework.Descriptor) []string {
	return slices.Sorted(maps.Keys(descriptor.TaskRoles))
}

func commonRoles(old, next *framework.Descriptor) []string {
	return slices.DeleteFunc(roleNames(next), func(name string) bool { return old.TaskRoles[name] == nil })
}

// Unversioned describes the changes to a live job that will not take effect under
// FrameworkLauncher's rules, by which only a new version restarts anything.
func Unversioned(old, next *framework.Descriptor) (warnings []string) {
	if old.Version != next.Version || next.ExecutionType == framework.Stop {
		return nil
	}
	if names := changedFields(old, next, newRun); len(names) > 0 {
		warnings = append(warnings, list(names)+" changed, but the running tasks keep what they have until the job starts again")
	}
	const advice = "or send the descriptor to the Submit route"
	if names := changedFields(old, next, newApplication); len(names) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s changed, but the job runs on as it was: change its version, %s", list(names), advice))
	}
	for _, name := range commonRoles(old, next) {
		names := changedForTasks(old, next, name)
		if len(names) > 0 && old.TaskRoles[name].TaskService.Version == next.TaskRoles[name].TaskService.Version {
			warnings = append(warnings, fmt.Sprintf("%s changed, but the running tasks of role %s keep what they have: change its taskService.version, %s", list(names), name, advice))
		}
	}
	return warnings
}

// list joins names as a sentence does.
func list(names []string) string {
	last := len(names) - 1
	if last < 1 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
