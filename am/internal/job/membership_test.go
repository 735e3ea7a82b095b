package job

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heddle/heddle/framework"
)

func TestPeersHaveThePortsOfTheStatus(t *testing.T) {
	status := framework.LabelledPorts{{Label: "web-1", Ports: []int{80, 81}}, {Label: "22", Ports: []int{4000}}}
	if diff := cmp.Diff(map[string][]int{"web-1": {80, 81}, "22": {4000}}, portsByLabel(status.String())); diff != "" {
		t.Error(diff)
	}
	if ports := portsByLabel(""); ports == nil || len(ports) > 0 {
		t.Errorf("a task with no ports has %#v", ports)
	}
}
