//go:build production

package hdfs_test

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

// The DataNodes demand a token for each block, and encrypt what they send, as under Kerberos.
func TestErasureCodedFilesAreReadThoughADataNodeIsDead(t *testing.T) {
	cluster := rig.Start(t, rig.Options{Production: true, Nodes: 1, Settings: map[string]string{
		"dfs.block.access.token.enable": "true", "dfs.encrypt.data.transfer": "true", "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
	}})
	const cell = 1 << 20
	files := map[string][]byte{}
	for _, size := range []int{0, 1, cell, cell + 1, 4 * cell, 9*cell + 17} {
		files[fmt.Sprint(size)] = cluster.WriteNoise(t, fmt.Sprint(rig.DataFolder, "/", size), size)
	}
	tree := open(t, hdfs.Config{ConfDir: cluster.ConfDir()}).Tree(rig.DataMount)
	defer tree.Close()
	read := func(name string, offset int) ([]byte, error) {
		file, err := tree.Open(t.Context(), name, int64(offset))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(file)
	}
	readAll := func() {
		t.Helper()
		for name, want := range files {
			for _, offset := range []int{0, len(want) / 3, len(want)} {
				if got, err := read(name, offset); err != nil || !bytes.Equal(got, want[offset:]) {
					t.Errorf("the file of %s bytes gave %d from offset %d, or wrong ones: %v", name, len(got), offset, err)
				}
			}
		}
	}
	readAll()
	must.Succeed(t, cluster.Kill(rig.DataNode))
	readAll()
	must.Succeed(t, cluster.Kill(rig.DataNode+"2"))
	_, err := read(fmt.Sprint(4*cell), 0)
	must.Contain(t, fmt.Sprint(err), "2 blocks of an erasure-coded group cannot be read", "connection refused")
}
