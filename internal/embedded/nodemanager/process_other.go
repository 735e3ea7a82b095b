//go:build !linux

package nodemanager

import "context"

// sleepUntilExit is never reached: Open refuses other systems than Linux.
func sleepUntilExit(context.Context, process) {}
