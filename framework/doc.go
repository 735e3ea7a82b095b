// Package framework holds Heddle's nouns: the descriptor that users write, the
// statuses that they read, GPU and port sets, exit codes, and the rules for
// retry and completion. It does no I/O.
//
// Decode reads every document that users write. Each struct of one has a table of
// rules, which Schema follows too.
//
// Field names, defaults and nulls in JSON are FrameworkLauncher's. Heddle's
// additions are left out when empty. Timestamps are epoch milliseconds.
package framework
