package stacks

// GangHung begins the diagnostics of a task that was stopped for a hang which is not laid to it.
const GangHung = "The gang hung"
