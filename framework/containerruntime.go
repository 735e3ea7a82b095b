package framework

import (
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// containerRuntimePrefix begins the variables by which a NodeManager picks and sets
// up a container runtime, such as Docker.
const containerRuntimePrefix = "YARN_CONTAINER_RUNTIME_"

// ownEntryPointVariable makes Docker run the image's entry point and not the executor.
const ownEntryPointVariable = containerRuntimePrefix + "DOCKER_RUN_OVERRIDE_DISABLE"

// These variables are pasted into YARN's launch script, which escapes nothing.
var (
	containerRuntimeName  = lazy.Regexp(`^` + containerRuntimePrefix + `[A-Z0-9_]+$`)
	containerRuntimeValue = lazy.Regexp(`^[A-Za-z0-9_./:,@=+-]*$`)
)

// ContainerRuntimeEnv returns the variables of a service that the NodeManager
// itself has to see. It leaves out any that is not safe in a shell script.
func (d *Descriptor) ContainerRuntimeEnv(service TaskService) map[string]string {
	chosen := map[string]string{}
	for _, env := range []map[string]string{d.Env, service.Env} {
		for name, value := range env {
			if strings.HasPrefix(name, containerRuntimePrefix) && containerRuntimeFault(name, value) == "" {
				chosen[name] = value
			}
		}
	}
	return chosen
}

func containerRuntimeFault(name, value string) string {
	switch {
	case !containerRuntimeName().MatchString(name):
		return "its name may hold only capitals, digits and _"
	case !containerRuntimeValue().MatchString(value):
		return "YARN pastes it into a shell script, so it may hold only letters, digits and _ . / : , @ = + -"
	case name == ownEntryPointVariable && strings.EqualFold(value, "true"):
		return "Heddle's executor has to start the command, so it must be false"
	}
	return ""
}

func checkContainerRuntime(r *reader, at place, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !strings.HasPrefix(name, containerRuntimePrefix) {
			continue
		}
		if fault := containerRuntimeFault(name, env[name]); fault != "" {
			r.fail(Invalid, at.key(name), "is %.80q, but %s", env[name], fault)
		}
	}
}
