package api_test

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestADryRunGivesTheSameAnswerAndChangesNothing(t *testing.T) {
	f := start(t, nil)
	for _, step := range []struct{ route, body, answer string }{
		{"/Submit?", unplaceable, `{"action": "created", "run": 1}`},
		{"/Submit?", unplaceable, `{"action": "unchanged", "run": 1, "restarts": false}`},
		{"/Submit?", strings.Replace(unplaceable, "true", "false", 1), `{"action": "updated", "run": 1, "restarts": true}`},
		{"/Submit?Replace=true&", unplaceable, `{"action": "newRun", "run": 2}`},
		{"/Submit?", `{"executionType": "STOP", ` + unplaceable[1:], `{"action": "updated", "run": 2}`},
		{"/Resume?", "", `{"action": "newRun", "run": 3}`},
	} {
		before := f.admin.Do(t, get, frameworks+"job/FrameworkRequest", "").Text
		f.admin.Do(t, post, frameworks+"job"+step.route+"DryRun=true", step.body).Require(t, 200).Expect(t, step.answer)
		must.Equal(t, "the request", f.admin.Do(t, get, frameworks+"job/FrameworkRequest", "").Text, before)
		f.admin.Do(t, post, frameworks+"job"+step.route, step.body).Require(t, 200).Expect(t, step.answer)
	}
	must.Contain(t, f.admin.Do(t, post, frameworks+"job/Resume", "").Require(t, 409).Text, "still running or waiting")
	f.admin.Do(t, post, frameworks+"other/Resume", "").Require(t, 404)
	f.admin.Do(t, post, frameworks+"job@9/Resume", "").Require(t, 404)
	f.admin.Do(t, post, frameworks+"job/Resume", `{"taskNumber": 0.5}`).Require(t, 400)
}

func TestARawPutKeepsItsRulesAndSaysWhatWillNotHappen(t *testing.T) {
	f := start(t, nil)
	f.admin.Do(t, post, frameworks+"job/Submit", noTasks).Require(t, 200)
	f.admin.Do(t, post, frameworks+"job/Submit?Replace=true&Origin=here", noTasks).Require(t, 200)
	application := f.application(t, "job")
	edited := `{"platformSpecificParameters": {"queue": "other"}, ` + strings.Replace(noTasks[1:], "true", "false", 1)
	warnings := f.admin.Do(t, put, frameworks+"job", edited).Require(t, 202).Header.Values("Warning")
	must.Contain(t, strings.Join(warnings, "\n"), "queue changed, but the job runs on", "entryPoint changed, but the running tasks of role main")
	f.admin.Get(t, frameworks+"job/FrameworkRequest").Expect(t, `{"run": 2, "origin": {"place": "here"}, "frameworkDescriptor": {"version": 0}}`)
	must.Equal(t, "the application", f.application(t, "job"), application)

	// The stored descriptor now equals this one, but the application is in another queue.
	f.admin.Do(t, post, frameworks+"job/Submit?DryRun=true", edited).Require(t, 200).Expect(t, `{"action": "updated", "restarts": true}`)
}

func TestNobodyResumesOrReplacesAnotherUsersRun(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	alice.Do(t, post, frameworks+"job/Submit", `{"executionType": "STOP", `+noTasks[1:]).Require(t, 200)
	bob.Do(t, post, frameworks+"job/Submit?Replace=true", noTasks).Require(t, 403)
	bobs := `{"executionType": "STOP", "user": {"name": "bob"}, ` + noTasks[1:]
	must.Contain(t, f.admin.Do(t, post, frameworks+"job/Submit", bobs).Require(t, 409).Text, "is alice's")
	f.admin.Do(t, post, frameworks+"job/Submit?Replace=true", bobs).Require(t, 200)
	bob.Do(t, post, frameworks+"job@1/Resume", "").Require(t, 403)
	alice.Do(t, post, frameworks+"job@1/Resume", "").Require(t, 403)
	f.admin.Do(t, post, frameworks+"job@1/Resume", "").Require(t, 409)
	bob.Do(t, post, frameworks+"job/Resume", "").Require(t, 200)
}

func TestAChildOutlivesANewRunOfItsParent(t *testing.T) {
	f := start(t, nil)
	child := `{"parentFramework": {"parentFrameworkName": "parent", "deleteOnParentDeleted": true, "stopOnParentStopped": true}, ` + noTasks[1:]
	f.admin.Do(t, post, frameworks+"parent/Submit", noTasks).Require(t, 200)
	f.admin.Do(t, post, frameworks+"child/Submit", child).Require(t, 200)
	f.admin.Do(t, post, frameworks+"parent/Submit?Replace=true", noTasks).Require(t, 200)
	f.application(t, "parent")
	f.admin.Do(t, put, frameworks+"parent/ExecutionType", `{"executionType": "STOP"}`).Require(t, 202)
	must.Eventually(t, "the child to be stopped, and not deleted", func() bool {
		return f.admin.Get(t, frameworks+"child/FrameworkStatus").Matches(t, `{"frameworkState": "FRAMEWORK_COMPLETED"}`)
	})
	must.Contain(t, f.admin.Do(t, post, frameworks+"child/Submit", child).Require(t, 409).Text, "its parent parent is stopped")
	must.Contain(t, f.admin.Do(t, post, frameworks+"child/Resume", "").Require(t, 409).Text, "its parent parent is stopped")
}

func TestAWriteWithAnUnknownParameterDoesNothing(t *testing.T) {
	f := start(t, nil)
	must.Contain(t, f.admin.Do(t, post, frameworks+"job/Submit?dryRun=true", noTasks).Require(t, 400).Text, "did you mean DryRun?")
	must.Contain(t, f.admin.Do(t, post, frameworks+"job/Submit?zzz=1", noTasks).Require(t, 400).Text, "takes DryRun, Replace")
	must.Contain(t, f.admin.Do(t, put, frameworks+"job?dry_run=true", noTasks).Require(t, 400).Text, "has no dry run")
	f.admin.Do(t, get, frameworks+"job?zzz=1", "").Require(t, 404)

	f.admin.Do(t, put, frameworks+"job?zzz=1", noTasks).Require(t, 202) // As FrameworkLauncher did.
	f.admin.Do(t, "DELETE", frameworks+"job?DryRun=true", "").Require(t, 400)
	f.admin.Do(t, get, frameworks+"job", "").Require(t, 200)
}
