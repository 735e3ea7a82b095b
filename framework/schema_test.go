package framework

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestCheckedInSchemaIsCurrent(t *testing.T) {
	checkedIn, err := os.ReadFile("../docs/descriptor.schema.json")
	if err != nil || !bytes.Equal(checkedIn, Schema()) {
		t.Errorf("run: go run ./cmd/heddle schema > docs/descriptor.schema.json (%v)", err)
	}
}

func TestSchemaFollowsTheRules(t *testing.T) {
	const role = "properties.taskRoles.additionalProperties"
	for path, want := range map[string]string{
		"required":                              `["taskRoles"]`,
		"properties.executionType.enum":         `["START","STOP"]`,
		role + ".required":                      `["taskNumber","taskService"]`,
		role + ".properties.taskNumber.maximum": `50000`,
		role + ".properties.applicationCompletionPolicy.properties.minFailedTaskCount.type":    `["integer","null"]`,
		role + ".properties.applicationCompletionPolicy.properties.minFailedTaskCount.default": `1`,
		role + ".properties.taskService.properties.resource.properties.memoryMB.type":          `["integer","string"]`,
	} {
		must.Equal(t, path, jsonAt(t, json.RawMessage(Schema()), path), want)
	}
}
