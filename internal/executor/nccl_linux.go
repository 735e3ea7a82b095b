package executor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	glooInterfaceVariable = "GLOO_SOCKET_IFNAME"
	ncclInterfaceVariable = "NCCL_SOCKET_IFNAME"
)

// interfaceVariables bind Gloo and NCCL to a network interface, if one is named.
// A variable would override NCCL's files, so none is set if one of them chooses.
func interfaceVariables(name string, ncclFiles []string) environment {
	if name == "" {
		return nil
	}
	env := environment{glooInterfaceVariable: name}
	if !slices.ContainsFunc(ncclFiles, choosesInterface) {
		env[ncclInterfaceVariable] = "=" + name // Without the =, eth1 would match eth10 too.
	}
	return env
}

// ncclFiles are those that NCCL takes its settings from: the user's and the node's.
func ncclFiles(env environment) []string {
	return []string{cmp.Or(env["NCCL_CONF_FILE"], filepath.Join(env["HOME"], ".nccl.conf")), "/etc/nccl.conf"}
}

// choosesInterface reads a file as NCCL does, which trims nothing.
func choosesInterface(file string) bool {
	text, _ := os.ReadFile(file) // NCCL too passes over one that it cannot read.
	return strings.Contains("\n"+string(text), "\n"+ncclInterfaceVariable+"=")
}
