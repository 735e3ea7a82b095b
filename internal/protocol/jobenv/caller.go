package jobenv

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/internal/runtimes/pyhooks"
	"github.com/heddle/heddle/internal/runtimes/worldcheck"
	"github.com/heddle/heddle/internal/secrets"
)

// shellVariables are the state of the caller's shell, its key to the server, and
// what the command line itself heeds.
var shellVariables = []string{
	"_", "PWD", "OLDPWD", "SHLVL", "HEDDLE_TOKEN", "HEDDLE_TOKEN_FILE", "HADOOP_USER_NAME", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER",
}

// otherLaunchers begin the names by which other launchers describe a job. A
// library that finds one takes its rank and its world from there.
var otherLaunchers = []string{
	"SLURM_", "SLURMD_", "PBS_JOBID", "PBS_NODEFILE", "LSB_", "JSM_NAMESPACE_", "PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_",
	"OMPI_COMM_WORLD_", "OMPI_UNIVERSE_SIZE", "OMPI_MCA_orte_", "OMPI_MCA_ess", "MV2_COMM_WORLD_", "MPI_LOCAL",
	"TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS", "TORCHELASTIC_USE_AGENT_STORE", "TORCHELASTIC_ERROR_FILE",
	"ROLE_RANK", "ROLE_WORLD_SIZE", "CROSS_RANK", "CROSS_SIZE", "LOCAL_SIZE",
}

// launcherSettings match otherLaunchers, but configure the launcher and describe no job.
var launcherSettings = []string{"SLURM_CONF", "SLURM_CONF_SERVER"}

// addresses are left out only if some other variable describes a job too. Alone, they are a
// script's own settings.
var addresses = []string{"MASTER_ADDR", "MASTER_PORT"}

// Inherit returns what a job gets of its caller's environment, each variable as
// NAME=VALUE and a NUL. It also names the variables that it left out because
// they describe a job, unless the caller is itself one of Heddle's tasks.
func Inherit(environ []string) (packed []byte, leftOut []string) {
	env := map[string]string{}
	for _, entry := range environ {
		if name, value, valid := strings.Cut(entry, "="); valid {
			env[name] = value
		}
	}
	pyhooks.Uninstall(env)
	worldcheck.Forget(env)
	own := slices.Concat(shellVariables, protocol.ContainerVariables, strings.Split(env[protocol.DefaultsVariable], ","))
	maps.DeleteFunc(env, func(name, _ string) bool { return slices.Contains(own, name) })

	leftOut = describingAJob(env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !slices.Contains(leftOut, name) {
			packed = append(packed, name+"="+env[name]+"\x00"...)
		}
	}
	if InTask(environ) {
		return packed, nil
	}
	return packed, leftOut
}

// InTask reports whether an environment is that of one of Heddle's tasks.
func InTask(environ []string) bool {
	return slices.ContainsFunc(environ, func(entry string) bool { return strings.HasPrefix(entry, protocol.ContainerDirVariable+"=") })
}

func describingAJob(env map[string]string) (found []string) {
	ofRuntimes := runtimes.VariableNames()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		ofLauncher := slices.ContainsFunc(otherLaunchers, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		ofTask := taskVariables[name] != "" || strings.HasPrefix(name, protocol.PortVariable(""))
		if ofTask || slices.Contains(ofRuntimes, name) || ofLauncher && !slices.Contains(launcherSettings, name) {
			found = append(found, name)
		}
	}
	if !slices.ContainsFunc(found, func(name string) bool { return !slices.Contains(addresses, name) }) {
		return nil
	}
	return found
}

const sealLabel = "inherited variables"

// Seal encrypts what Inherit packed, and returns its key. The key comes from the variables and
// the caller's token: the same shell gives the same upload, and only the token's holder can
// test a guess of what is in it.
func Seal(packed []byte, token string) (sealed []byte, key string) {
	key = hex.EncodeToString(secrets.Key(token).Derive(sealLabel, string(packed)))
	return secrets.Key(key).Seal(sealLabel, packed), key
}

// Open reverses Seal.
func Open(sealed []byte, key string) (packed []byte, err error) {
	return secrets.Key(key).Open(sealLabel, sealed)
}
