package signs

import (
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func TestASignHasOnlyThePatternsOwnWords(t *testing.T) {
	settings := protocol.DefaultSettings()
	settings.NodeFaults = append(settings.NodeFaults, `mlx5_\d+ port [0-9]{1,2} is down.*`, `ibv_.*_failed`)
	patterns := Compile(settings.NodeFaults, settings.GPUFaults, logrus.New())
	for stderr, want := range map[string][]string{
		"[rank3] 12:00 CUDA error: uncorrectable ECC error encountered": {"uncorrectable ECC error"},
		"NVRM: Xid (PCI:0000:48:00): 79, GPU has fallen off the bus":    {"Xid …: 79"},
		"Xid (token hunter2): 48\nXid (b): 48\nXid (c): 79":             {"Xid …: 48", "Xid …: 79"},
		"mlx5_3 port 1 is down for train.py --key hunter2":              {"… port … is down …"},
		"ibv_hunter2_failed":             {"ibv_.*_failed"},
		"Xid (PCI:0000:48:00): 31, oops": nil,
	} {
		var got []string
		for _, found := range patterns.Find(stderr, true) {
			got = append(got, found.Text)
		}
		must.Equal(t, "the signs in "+stderr, got, want)
	}
}
