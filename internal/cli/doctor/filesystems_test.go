package doctor

import (
	"testing"

	"github.com/heddle/heddle/client"
)

func TestFileSystems(t *testing.T) {
	for info, want := range map[client.FileSystemInfo]map[string]string{
		{Default: "viewfs://all", Binaries: "hdfs://nn/heddle"}: {"file-system": "ok viewfs://all", "binary-cache": "ok hdfs://nn/heddle"},
		{Default: "file:///", Binaries: "the server"}:           {"file-system": "ok file:///", "binary-cache": "ok the server"},
		{Default: "s3a://bucket"}:                               {"file-system": "warning s3a://bucket", "binary-cache": "warning anew"},
		{Problem: "/heddle is under no mount point"}:            {"file-system": "warning no mount point"},
		{Binaries: "the server", BinariesProblem: "mode 750"}:   {"file-system": "note own settings", "binary-cache": "warning mode 750"},
	} {
		found := findings{}
		(&checker{report: found.add}).fileSystems(info)
		found.expect(t, want)
	}
}
