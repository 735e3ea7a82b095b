package doctor

import (
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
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

func TestTheFileSystemIsCheckedWithNoServer(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", "")
	mounted := hdfs.Settings{hdfs.DefaultKey: "viewfs://all", "fs.viewfs.mounttable.all.link./data": "hdfs://nn:8020/warehouse"}
	for name, row := range map[string]struct {
		cluster          hdfs.Settings
		hdfs, root, want string
	}{
		"no root is asked for": {mounted, "", "/heddle", "ok viewfs://all"},
		"a mounted root":       {mounted, "", "/data/heddle", "ok viewfs://all"},
		"an unmounted root":    {mounted, "viewfs://all", "/heddle", "warning under no mount point"},
		"an unknown table":     {mounted, "viewfs://other", "/heddle", "warning no mount table"},
		"an object store":      {hdfs.Settings{hdfs.DefaultKey: "s3a://bucket"}, "", "/heddle", "warning s3a://bucket"},
		"hidden settings":      {nil, "", "/heddle", "note own settings"},
	} {
		t.Run(name, func(t *testing.T) {
			found := findings{}
			c := &checker{Options{Config: configs.Config{HDFS: row.hdfs, HDFSRoot: row.root}}, found.add}
			c.defaultFileSystem(c.foreseeFileSystem(t.Context(), row.cluster))
			found.expect(t, map[string]string{"file-system": row.want})
		})
	}
}
