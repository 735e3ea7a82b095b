// Package rankstacks reads the stacks of a task's processes, and tells its ranks from the launchers
// and workers around them, whose stacks always differ.
package rankstacks
