// Package keeper makes sure that nothing outlives its container.
//
// YARN kills only a container's process group, which any process can leave. So
// the executor starts commands through a second process, the keeper:
//
//	NodeManager ─► executor ─► keeper ─► bash -c … ─► workers, daemons
//	            └► guard
//
// The keeper has a session of its own, so YARN's signals miss it, yet it stays
// the executor's child, so the NodeManager counts the command's memory. Both are
// subreapers. The guard is an idle shell. All three hold the GPU locks, and let
// them go only when the command's processes are gone.
//
//   - If the executor dies, the keeper kills every descendant.
//   - If the keeper dies, the executor stands in for it, and the command goes on.
//   - If both die, the guard finds the processes by their mark, and kills them.
//   - If the guard dies, the executor starts another for the same mark.
//   - A suspended keeper is resumed at once, or by the kernel when the executor dies.
//   - A suspended executor is resumed when its command ends, if its AM's next reply has not done that.
//
// The keeper also starts standbys, which are no part of a run until they are promoted: see standby_linux.go.
//
// Main is the keeper's side and Keeper the executor's.
package keeper
