// Package keeper makes sure that nothing outlives its container.
//
// YARN kills only a container's process group, which any process can leave. So
// the executor starts commands through a second process, the keeper:
//
//	NodeManager ─► executor ─► keeper ─► bash -c … ─► workers, daemons
//	               └ the container's group
//
// The keeper has a session of its own, so YARN's signals miss it, yet it stays
// the executor's child, so the NodeManager counts the command's memory. Both are
// subreapers and both hold the GPU locks. Whichever outlives the other inherits
// every descendant, kills them all, and only then lets the locks go.
//
// Main is the keeper's side and Keeper the executor's.
package keeper
