package servertest

import (
	"os"
	"os/exec"
	"testing"

	"github.com/heddle/heddle/test/support/shareddata"
)

// OuterAddress is, inside [InOwnNetwork], an address of this machine that is not loopback.
const OuterAddress = "192.0.2.1"

const networkVariable = "TEST_OWN_NETWORK"

// InOwnNetwork is the whole body of a top-level test whose servers listen beyond loopback. It
// starts the test binary again in a network namespace that nothing can reach, and runs body there.
func InOwnNetwork(t *testing.T, body func()) {
	t.Helper()
	if os.Getenv(networkVariable) != "" {
		body()
		return
	}
	t.Parallel()
	enter := []string{"unshare", "--net", "sh", "-ec", `ip link set lo up; ip address add ` + OuterAddress + `/32 dev lo; exec "$@"`, "sh"}
	if os.Geteuid() != 0 {
		enter = append([]string{"unshare", "--map-root-user"}, enter...)
	}
	if output, err := exec.Command(enter[0], append(enter[1:], "true")...).CombinedOutput(); err != nil {
		shareddata.Missing(t, "this needs unshare, ip and the right to make a network namespace: "+string(output))
	}
	command := exec.Command(enter[0], append(enter[1:], os.Args[0], "-test.run=^"+t.Name()+"$")...)
	command.Env = append(os.Environ(), networkVariable+"=1", "NO_PROXY=*")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
}
