// Package version says which build of Heddle is running.
package version

import "runtime/debug"

// stamp is set by the linker in a release build.
var stamp string

// String is the release's stamp, or else what Go recorded of the checkout.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
