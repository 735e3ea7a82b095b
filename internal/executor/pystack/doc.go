// Package pystack reads the stacks of a running CPython from its memory.
//
// The process takes no part, so it cannot be harmed. It gets no signal, which would cut a native
// call short, and is not paused. It may hold the GIL, be suspended, or wait in the kernel.
// In return, this package must know each version's structures, and a thread that runs may be
// caught between two states. So all that is read is checked, and read again if it is torn.
//
// Its files: image finds the interpreter in a process, layout has the versions, threads follows
// their pointers, lines decodes line numbers, and sample tells a thread that waits from
// one that moves.
package pystack
