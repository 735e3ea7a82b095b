// Package selection chooses a node, exact GPUs and free ports for a task.
//
// It does no I/O and reads no clock. The caller hands over the nodes once for a
// batch of tasks, and a random source, so a seed replays every decision.
//
//	manager := selection.New(nodes, selection.Options{Demand: &demand})
//	placement, err := manager.SelectSingleNode(request)
//
// A decision has three stages:
//
//	filter  which nodes can hold the request now              filter.go, nofit.go
//	score   on which of those it fragments the cluster least  heddle.go, fragmentation.go, gang.go
//	pick    which of that node's GPUs and ports it gets       gpupick.go, ports.go
//
// The index (index.go) hands the first two a bounded sample of the cluster, so
// a decision costs about the same at any size. launcher.go is the other policy
// that an admin may choose, FrameworkLauncher's.
package selection
