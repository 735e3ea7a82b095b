// Package conformance holds the tests that show Heddle to be a replacement for
// FrameworkLauncher. They use the real binary through plain HTTP and JSON, as
// that launcher's clients do, and have one row for each row of its contract.
//
// A row marked "differs" is a deliberate departure, and is listed in
// docs/operations/frameworklauncher.md.
package conformance
