package framework

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func withSecrets(text string) (Descriptor, []Problem, error) {
	return DecodeStrict[Descriptor]([]byte("taskRoles: {w: {taskNumber: 1, taskService: {entryPoint: x, env: {ROLES: a}}}}\n"+text), AnyFormat)
}

func TestSecretsAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Secrets{
		"secrets:\n  A: 007120\n  B:\n  C: ~\n  D: 'null'\n  E: ''": {"A": {Value: "007120"}, "B": {Withheld: true}, "C": {Withheld: true}, "D": {Value: "null"}, "E": {}},
		"secrets:\n  A: |\n    one\n    two\n":                      {"A": {Value: "one\ntwo\n"}},
		"secrets: [A, B=base64==]":                                  {"A": {Withheld: true}, "B": {Value: "base64=="}},
		"secrets: A":                                                {"A": {Withheld: true}},
		"secrets: {A: {sealed: AAAA}}":                              {"A": {Sealed: "AAAA"}},
		"secrets: {}":                                               nil,
	} {
		descriptor, warnings, err := withSecrets(text)
		must.Succeed(t, err)
		must.Equal(t, "the warnings of "+text, warnings, nil)
		must.Equal(t, text, descriptor.Secrets, want)

		var again Descriptor
		must.Succeed(t, json.Unmarshal(must.Get(json.Marshal(descriptor))(t), &again))
		must.Equal(t, "after JSON, "+text, again.Secrets, want)
	}
}

func TestNoMessageShowsASecret(t *testing.T) {
	for text, want := range map[string]string{
		"secrets:\n  A=hunter2\n  B=hunter2":                         "secrets: must be an object with a line",
		"secrets: {A: [hunter2]}":                                    "line 2: secrets.A: is a list, but must be text",
		"secrets: {A: {value: hunter2}}":                             "secrets.A: is an object, but must be text",
		"secrets: [=hunter2]":                                        "secrets[0]: must be NAME or NAME=VALUE",
		"secrets:\n- A: hunter2":                                     "line 3: secrets[0]: must be NAME or NAME=VALUE",
		"secrets: {A: hunter2, A: hunter2}":                          "secrets.A: is repeated",
		"secrets: {A=B: hunter2}":                                    `secrets["A=B"]: `,
		`secrets: {A: "hunter2\0"}`:                                  "secrets.A: must not hold a NUL",
		"secrets: {A: hunter2}\nenv: {A: b}":                         "secrets.A: is in env too",
		"secrets: {ROLES: hunter2}":                                  "secrets.ROLES: is in env too",
		"secrets: {A: " + strings.Repeat("hunter2", 10000) + "}":     "secrets: have 70000 bytes together, but may have at most 65536",
		"secrets: [" + strings.Repeat("A=hunter2,", 2) + "B=value ]": "secrets.A: is repeated",
	} {
		_, _, err := withSecrets(text)
		must.Contain(t, fmt.Sprint(err), want)
		must.Equal(t, fmt.Sprintf("%q shows the value", err), strings.Contains(err.Error(), "hunter2"), false)
	}
	secrets := Secrets{"A": {Value: "hunter2"}}
	must.Equal(t, "printed", fmt.Sprintf("%v %+v", secrets, secrets), "map[A:***] map[A:***]")

	_, warnings, _ := withSecrets("secrets: {DEBUG: 1, A: '${A}'}")
	must.Contain(t, fmt.Sprint(warnings), "masking it will hide parts of ordinary output", "secrets.A: looks like a reference")
}
