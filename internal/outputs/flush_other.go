//go:build !linux

package outputs

import "os"

func startFlush(*os.File, int64, int64) {}
