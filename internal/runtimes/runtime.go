// Package runtimes tells the processes of a training job how to find each other,
// in the terms of the library that the descriptor's runtime names.
//
// A [Plan] says which roles meet at the rendezvous. Once their tasks have
// containers, the AM makes a [Table] of them, which ranks the processes and renders
// each one's variables. The executor adds [NodeDefaults]. Nothing here does I/O itself.
//
// To add a runtime:
//
//  1. Add its name to [framework.RuntimeNames]. Validation, the descriptor's schema,
//     the command line and the web page's form follow that list. A limit on
//     descriptors, like TensorFlow's on tasks, goes in framework's checks too.
//  2. Add a file here with its adapter, and register that in the file's init.
//     tensorflow.go is a short example.
//  3. Regenerate the promised API and the manual's reference. The tests that fail say how.
//
// That is enough to run it. Optionally, teach package worldcheck which of its calls
// to watch.
package runtimes

import "github.com/heddle/heddle/framework"

// adapters has an entry for each of framework.RuntimeNames.
var adapters = map[framework.Runtime]adapter{}

// adapter is all that Heddle knows of one runtime.
type adapter interface {
	traits() traits
	// variables returns the function that renders, for each process of the table,
	// the variables by which it finds the others. Users cannot override them.
	variables(t *Table) func(position) map[string]string
	// defaults are the variables that a member gets unless its user has set them.
	defaults(t *Table, member Member) map[string]string
	// nodeDefaults are more of those, which only the task's node can work out.
	nodeDefaults(node Node) map[string]string
}

// traits are the ways in which runtimes differ, apart from their variables.
type traits struct {
	// allListen gives every process a port. Otherwise only rank 0 has one.
	allListen bool
	// picksDevices shows each process all of its task's GPUs, among which it
	// chooses by its local rank. Otherwise it sees only its own share.
	picksDevices bool
	// onlyWellKnownRoles keeps other roles from the rendezvous of a job that has well-known ones.
	onlyWellKnownRoles bool
	// serverRole names the members that run until they are stopped.
	serverRole string
	// decidedBy has the variables that users can change through another setting.
	decidedBy map[string]Setting
	// hint, unless nil, returns advice on a service that will probably waste resources.
	hint func(*framework.TaskService) string
}

// Setting is the part of a descriptor that decides a variable's value.
type Setting int

// The settings.
const (
	RuntimeSetting Setting = iota
	TaskNumberSetting
	ProcessesSetting
)

// Node is what an executor knows of its task and its machine.
type Node struct {
	// FromAM has the variables that the AM gave the task, and Env those and the inherited ones.
	FromAM, Env map[string]string
	// InterfaceTo names the network interface that leads to a peer, or returns "".
	// The peer is "" for a task that takes no part in the rendezvous.
	InterfaceTo func(peer string) string
	ReadFile    func(name string) ([]byte, error)
}

// glooInterfaceVariable binds Gloo, by which libraries communicate on CPUs, to a network interface.
const glooInterfaceVariable = "GLOO_SOCKET_IFNAME"

// NodeDefaults are the variables that a task gets from its node, unless its user has set them.
func NodeDefaults(runtime framework.Runtime, node Node) map[string]string {
	if adapters[runtime] == nil {
		return nil
	}
	return adapters[runtime].nodeDefaults(node)
}

// VariableNames names the variables by which any runtime describes a job.
func VariableNames() (names []string) {
	for _, adapter := range adapters {
		for name := range sampleVariables(adapter, Member{GPUs: 1, Processes: 1}) {
			names = append(names, name)
		}
	}
	return names
}

// sampleVariables are those of the first process of a job that has just this member.
func sampleVariables(a adapter, member Member) map[string]string {
	return Plan{adapter: a}.Table("", []Member{member}).Variables(0, 0)
}
