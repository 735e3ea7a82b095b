package hdfs

import (
	"testing"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/test/support/must"
)

func TestAFolderInAnEncryptionZoneIsKnownByItsFlag(t *testing.T) {
	const accessList, encrypted, erasureCoded uint32 = 1, 2, 4
	must.Equal(t, "in a zone", isEncrypted(&native.FileStatus{Flags: new(accessList | encrypted)}), true)
	must.Equal(t, "outside", isEncrypted(&native.FileStatus{Flags: new(accessList | erasureCoded)}), false)
}
