//go:build !linux

package keeper

import (
	"fmt"
	"os"
)

// Main is `heddle keeper`. It returns the exit status.
func Main() int {
	fmt.Fprintln(os.Stderr, "heddle keeper: tasks run only on Linux")
	return 1
}
