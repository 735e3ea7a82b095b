package protocol_test

import (
	"testing"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func TestNodesHaveTheirOwnSchemeOrElseTheResourceManagers(t *testing.T) {
	for _, row := range []struct{ rm, nodes, want string }{
		{"http://rm", "", "http://node:1"}, {"https://rm", "", "https://node:1"},
		{"https://gateway", "http", "http://node:1"}, {"http://gateway", "https", "https://node:1"},
	} {
		config := protocol.MasterConfig{ResourceManagers: []string{row.rm}, Hadoop: protocol.Hadoop{NodeScheme: row.nodes}}
		must.Equal(t, row.rm+" and "+row.nodes, config.NodeWeb().URL("node:1"), row.want)
	}
}
