package framework

import (
	"strings"
	"testing"
)

func TestAKeyThatEnvSwallowsWithItsContentsIsRefused(t *testing.T) {
	const text = `taskRoles:
  worker:
    taskNumber: 1
    taskService:
      entryPoint: x
      env:
        MODE: fast
        resource:
        gpuNumber: 1
`
	_, _, err := Decode[Descriptor]([]byte(text), AnyFormat)
	if err == nil || !strings.HasPrefix(err.Error(), "line 8: ") {
		t.Errorf("got %v", err)
	}
}
