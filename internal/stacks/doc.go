// Package stacks makes one report of the Python stacks that a job's executors have read. It does no I/O.
//
// gather.go groups like stacks, suspects.go finds the ranks that stand out, and format.go writes
// the text that `heddle stacks` and a hang report share.
package stacks
