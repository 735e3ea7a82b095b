// Package version says which build of Heddle is running.
package version

import "runtime/debug"

// stamp is set by the linker in `make build` and `make dist`.
var stamp string

// String names the tag or commit that was built, and ends in "dirty" if the tree had
// changes. Without a stamp it is what Go recorded, as in v0.0.0-20261231074914-76c57b9a01de.
// Go records nothing under `go run`, with -buildvcs=false, or outside a clone; then it is "devel".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
