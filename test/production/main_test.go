//go:build production

// Package production tests Heddle on Hadoop clusters that each need settings of their own.
package production

import (
	"os"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
