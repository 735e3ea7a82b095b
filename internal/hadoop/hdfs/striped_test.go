//go:build production

package hdfs_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/hadoop/rpc"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

// writeUnderCustomPolicy uses a Reed-Solomon code that three DataNodes can hold, with small cells.
func writeUnderCustomPolicy(t *testing.T, cluster *rig.Cluster, folder string) []byte {
	const policy = "RS-2-1-64k"
	socket := must.Get(net.Dial("tcp", cluster.NameNodeAddress()))(t)
	nameNode := must.Get(rpc.OpenSimple(t.Context(), socket, "org.apache.hadoop.hdfs.protocol.ClientProtocol", rig.Superuser))(t)
	defer nameNode.Close()
	dir, schema := rig.DataFolder+"/"+folder, rpc.Message{}.Text(1, "rs").Int(2, 2).Int(3, 1)
	must.Succeed(t, open(t, hdfs.Config{Address: cluster.NameNodeAddress()}).MkdirAll(t.Context(), dir, 0o755))
	must.Get(nameNode.Call(t.Context(), "addErasureCodingPolicies", rpc.Message{}.Bytes(1, rpc.Message{}.Text(1, policy).Bytes(2, schema).Int(3, 64<<10).Int(4, 64))))(t)
	must.Get(nameNode.Call(t.Context(), "enableErasureCodingPolicy", rpc.Message{}.Text(1, policy)))(t)
	must.Get(nameNode.Call(t.Context(), "setErasureCodingPolicy", rpc.Message{}.Text(1, dir).Text(2, policy)))(t)
	return cluster.WriteNoise(t, dir+"/file", 5<<20+3)
}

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
	files["custom/file"] = writeUnderCustomPolicy(t, cluster, "custom")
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
					t.Errorf("the file %s gave %d bytes from offset %d, or wrong ones: %v", name, len(got), offset, err)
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
