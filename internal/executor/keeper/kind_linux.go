package keeper

import (
	"path"
	"slices"
	"strings"
)

// kind is the part that a process plays in a command line.
type kind int

const (
	// program is any process of no other kind. If it handles SIGTERM, it has
	// something to save, and answers for its own children.
	program kind = iota
	// A shell goes on to its next command when the present one ends.
	shell
	// A wrapper runs another program, or several ranks of it. It may handle SIGTERM, but only to pass
	// it on, often to a whole process group and with a time limit of its own.
	wrapper
	// A helper handles SIGTERM only to clean up.
	helper
)

// namesOfKind are those of executables, of Python's scripts and modules, and the
// names that PyTorch gives its processes.
var namesOfKind = [...][]string{
	shell: {"bash", "sh", "dash", "ash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish"},
	wrapper: {
		"pt_elastic", "torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed.launcher.launch",
		"accelerate", "accelerate-launch", "accelerate.commands.launch", "deepspeed", "horovodrun",
		"mpirun", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "orterun", "prterun", "prte",
		"conda", "mamba", "micromamba", "uv", "poetry", "pipenv", "pdm", "hatch", "pixi",
		"timeout", "su", "runuser", "make", "script", "strace", "nsys", "tini", "dumb-init",
	},
	helper: {"pt_data_worker", "gzip", "pigz", "bzip2", "xz", "zstd", "sort", "pv"},
}

// kindOf goes by the first kind that has one of the process's names.
func kindOf(p process, executable, script string) kind {
	names := []string{path.Base(executable), path.Base(script)}
	// A process's name starts out as its script's, which could be anything. Only PyTorch's own
	// names are trusted.
	if strings.HasPrefix(p.name, "pt_") {
		names = append(names, p.name)
	}
	for _, k := range []kind{shell, helper, wrapper} {
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(namesOfKind[k], name) }) {
			return k
		}
	}
	return program
}

// fromScript is a command line from the script or module that Python runs. For
// another program it is the whole line.
func fromScript(args []string) []string {
	if !isPythonName(args[0]) {
		return args
	}
	for i := 1; i < len(args); i++ {
		switch {
		case args[i] == "-W", args[i] == "-X":
			i++
		case !strings.HasPrefix(args[i], "-"):
			return args[i:]
		}
	}
	return args
}

func isPythonName(program string) bool { return strings.HasPrefix(path.Base(program), "python") }
