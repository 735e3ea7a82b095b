package api_test

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestEveryRouteRefusesAnUnknownKey(t *testing.T) {
	f := start(t, nil)
	f.admin.Do(t, put, frameworks+"job", noTasks).Require(t, 202)
	for _, o := range f.operations(t) {
		rest, isObject := strings.CutPrefix(o.body(), "{")
		if !isObject || strings.HasPrefix(o.path, "/v1/Internal/") { // A container may be of a later build than the server.
			continue
		}
		if rest != "}" {
			rest = "," + rest
		}
		reply := f.admin.Do(t, o.method, o.url(), `{"x-note": 1,`+"\n"+`"colour": "red"`+rest).Require(t, 400)
		must.Contain(t, reply.At("message").String(), `line 2: colour: is an unknown key, whose value is "red"`)
	}
}

func TestSmallBodiesNameTheValueAndTheNearestKey(t *testing.T) {
	f := start(t, nil)
	const quarantine = "/v1/Nodes/127.0.0.1/Quarantine"
	for body, want := range map[string]string{
		`{"duration": 5}`:      "line 1: duration: is an unknown key, whose value is 5 (did you mean durationSec?)",
		`{"durationSec": 0.5}`: "line 1: durationSec: is 0.5, but must be a whole number",
		`{"gpus": [0, 1.5]}`:   "line 1: gpus: has the number 1.5, but each item must be a whole number",
		`{"gpus": 1}`:          "line 1: gpus: is 1, but must be a list",
	} {
		must.Contain(t, f.admin.Do(t, put, quarantine, body).Require(t, 400).At("message").String(), want)
	}
	f.admin.Do(t, put, quarantine, `{"durationSec": 60.0, "x-by": "me"}`).Require(t, 200)
}
