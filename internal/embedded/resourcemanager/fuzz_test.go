package resourcemanager

import (
	"encoding/json"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// FuzzSubmission checks that whatever is accepted is within bounds, and can be recovered.
func FuzzSubmission(f *testing.F) {
	f.Add(`{"application-id": "application_1_0001", "application-tags": {"tag": "heddle-in-process"}}`)
	f.Add(`{"application-id": "application_1_2", "max-app-attempts": "3", "keep-containers-across-application-attempts": "true",
		"attempt-failures-validity-interval": 9223372036854775807, "resource": {"memory": "256", "vCores": 1},
		"am-container-spec": {"commands": {"command": ["echo", "$A"]}, "environment": {"entry": {"key": "A", "value": "b"}},
		"credentials": {"secrets": {"entry": [{"key": "k", "value": "dg=="}]}}}}`)
	maximum := yarn.Resource{MemoryMB: 2048, VCores: 4}
	f.Fuzz(func(t *testing.T, text string) {
		var body submissionBody
		if json.Unmarshal([]byte(text), &body) != nil {
			return
		}
		s, err := body.check("alice", maximum)
		if err != nil {
			return
		}
		if s.MaxAttempts < 1 || s.MaxAttempts > attemptsCap || s.FailureWindow < 0 || s.checkResource(maximum) != nil {
			t.Fatalf("accepted %+v", s)
		}
		var recovered appRecord
		saved := must.Get(json.Marshal(appRecord{Format: recordFormat, submission: s}))(t)
		must.Succeed(t, json.Unmarshal(saved, &recovered))
		must.Succeed(t, checkAppRecord(s.ID, recovered))
		must.Equal(t, "the recovered command", recovered.Launch.Command, s.Launch.Command)
	})
}
