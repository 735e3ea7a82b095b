package framework

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestTheSizesOfAnElasticRole(t *testing.T) {
	role := TaskRole{MinTaskNumber: 3, TaskNumber: 11, ScaleUnitNumber: 4}
	must.Equal(t, "the sizes", role.Sizes(), Sizes{Least: 4, Most: 8, Unit: 4})
	for containers, want := range map[int]int{0: 4, 7: 4, 8: 8, 100: 8} {
		must.Equal(t, fmt.Sprint("the size with ", containers, " containers"), role.Sizes().Fit(containers), want)
	}
	must.Contain(t, fmt.Sprint(role.Scale(3)), "is 3", "at least 4", "minTaskNumber")
	must.Succeed(t, role.Scale(4))
	must.Equal(t, "it is still elastic", role.Sizes().Elastic(), false)
}

func TestAnElasticRoleThatCouldNotRunIsRefused(t *testing.T) {
	role := func(name, fields string) string { return name + ": {" + fields + ", taskService: {entryPoint: x}}" }
	for descriptor, want := range map[string]string{
		"taskRoles: {" + role("a", "taskNumber: 2, minTaskNumber: 3") + "}":                                                     "minTaskNumber: is 3, but must be at most taskNumber, which is 2",
		"taskRoles: {" + role("a", "taskNumber: 7, minTaskNumber: 5, scaleUnitNumber: 4") + "}":                                 "scaleUnitNumber: is 4, but must have a multiple from minTaskNumber 5 to taskNumber 7",
		"taskRoles: {" + role("a", "taskNumber: 7, minTaskNumber: 5, scaleUnitNumber: 0") + "}":                                 "scaleUnitNumber: is 0, but must be at least 1",
		"taskRoles: {" + role("a", "taskNumber: 1, spareTaskNumber: 101") + "}":                                                 "spareTaskNumber: is 101",
		"{restartScope: task, taskRoles: {" + role("a", "taskNumber: 2, minTaskNumber: 1") + "}}":                               "restartScope: is task, but must be gang",
		"taskRoles: {" + role("a", "taskNumber: 2, minTaskNumber: 1") + ", " + role("b", "taskNumber: 1, dependsOn: [a]") + "}": "a role that another waits for is outside the gang",
	} {
		_, _, err := Decode[Descriptor]([]byte(descriptor), YAML)
		must.Contain(t, fmt.Sprint(err), want)
	}
}
