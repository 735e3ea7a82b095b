package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const sleeper = `taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "echo old; exec sleep 600"}}}`

func TestAnEditRunsAsWritten(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	job := server.Submit("train", sleeper)
	before := job.AwaitRunning(1)
	b := signedIn(t, server)
	b.open("frameworks/train")
	b.click("a", "Edit")
	b.edit("echo old", "echo new")
	b.edit("gpuNumber: 0", "gpuNumber: 2")
	b.await(`!document.querySelector("[name=text]").value.includes("version")`)
	b.click("button", "Submit")
	b.see("dialog li", "restart")
	b.inspect("update")
	b.click("dialog button", "Cancel")
	must.Equal(t, "the tasks after Cancel", harness.Identities(job.AwaitRunning(1)), harness.Identities(before))

	b.click("button", "Submit")
	b.click("dialog button", "Update")
	b.see(".notices li", "restart")
	job.AwaitLog("main", 0, "new")
	b.see(".facts", "GPUs 2")
	b.see("tr", "0–1")

	// A raw PUT with the same versions restarts nothing, and the page must not say otherwise.
	descriptor := must.Get(server.Request(t.Context(), "train"))(t).Descriptor
	descriptor.TaskRoles["main"].TaskService.Resource.GPUNumber = 4
	job.Put(&descriptor)
	b.see(".callout", "1 task still runs with an earlier command")
	b.see("tr", "Outdated")
	b.see(".facts", "GPUs 2")
	b.inspect("outdated")
}

func TestAStaleFormUndoesNothing(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	job := server.Submit("train", sleeper)
	b := signedIn(t, server)
	stored := func() *framework.TaskRole {
		return must.Get(server.Request(t.Context(), "train"))(t).Descriptor.TaskRoles["main"]
	}

	b.open("submit?from=train")
	b.edit("echo old", "echo new")
	must.Succeed(t, server.Scale(t.Context(), "train", "main", 3))
	b.do(chromedp.Reload())
	b.see(".stale", "taskRoles.main.taskNumber was 1, and is now 3")
	b.click("button", "Submit")
	b.see("[role=alert]", "has changed since")
	b.inspect("stale")
	must.Equal(t, "the tasks", stored().TaskNumber, 3)
	must.Contain(t, stored().TaskService.EntryPoint, "echo old")

	b.click("button", "Bring the changes in")
	b.click("button", "Submit")
	b.click("dialog button", "Update")
	b.see(".role", "3 running")
	must.Contain(t, stored().TaskService.EntryPoint, "echo new")

	// A change while the question is open counts too.
	b.click("a", "Edit")
	b.edit("taskNumber: 3", "taskNumber: 1")
	b.click("button", "Submit")
	b.see("dialog", "Update train?")
	must.Succeed(t, server.Scale(t.Context(), "train", "main", 2))
	b.click("dialog button", "Update")
	b.see("[role=alert]", "has changed since")
	b.click("button", "Bring the changes in")
	b.see(".stale pre", "taskNumber: 2")
	must.Equal(t, "the tasks", stored().TaskNumber, 2)

	must.Succeed(t, server.Delete(t.Context(), "train"))
	b.see(".stale", "has been deleted")
	b.click("button", "Submit")
	b.see("[role=alert]", "has changed since")
	if _, err := server.Request(t.Context(), "train"); err == nil {
		t.Fatal("the form brought a deleted job back")
	}
	b.click("button", "Go on as a new job")
	b.click("button", "Submit")
	b.see(".role", "1 running")
	job.AwaitLog("main", 0, "new")
}

func TestActionsApplyOnlyToTheJobThatWasShown(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("pair", `taskRoles: {a: {taskNumber: 1, taskService: {entryPoint: sleep 600}}, b: {taskNumber: 0, taskService: {entryPoint: sleep 600}}}`)
	b := signedIn(t, server)
	b.open("jobs/pair")
	for i, action := range []string{"Stop", "Delete", "Scale"} {
		b.see(".role", script("b%s ×", i))
		b.click("button", action)
		must.Succeed(t, server.Scale(t.Context(), "pair", "b", i+1))
		if action == "Scale" {
			b.fill("dialog [name=b]", "0")
		}
		b.click("dialog button", action)
		b.see("dialog [role=alert]", "Nothing was done: job pair was scaled")
		b.press(kb.Escape)
	}
	b.see(".role", "3 running")
	b.click("button", "Scale")
	b.fill("dialog [name=a]", "2")
	b.fill("dialog [name=b]", "1")
	b.press(kb.Enter)
	b.see(".role", "a2 ×")
	b.see(".role", "b1 ×")
}

func TestAFileNamesNoOtherJob(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	job := server.Submit("job", sleeper)
	before := job.AwaitRunning(1)
	b := signedIn(t, server)
	b.open("submit")
	b.click("button", "Descriptor")
	file := server.WriteFile("job.yaml", `taskRoles: {other: {taskNumber: 1, taskService: {entryPoint: "true"}}}`)
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{file}))
	b.seeValue(editorText, "other")
	b.click("button", "Submit")
	b.see("h1", "job-2 Succeeded")
	must.Equal(t, "the first job's tasks", harness.Identities(job.AwaitRunning(1)), harness.Identities(before))
}

func TestReplaceStartsANewRun(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("train", sleeper).AwaitRunning(1)
	b := signedIn(t, server)
	for run, resume := range []bool{false, true} {
		b.open("submit")
		b.click("button", "Descriptor")
		b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{server.WriteFile("job.yaml", "name: train\n"+sleeper)}))
		b.seeValue("[name=name]", "train")
		b.click("button", "Submit")
		b.see("dialog li", "outputs start empty")
		resumed := 0
		if resume {
			b.click("dialog label", "Go on with the outputs")
			b.see("dialog li", "goes on with the outputs of run 2")
			resumed = 2
		}
		b.click("dialog button", "Replace")
		b.see(".notices", script("Submitted run %s of train", run+2))
		request := must.Get(server.Request(t.Context(), "train"))(t)
		must.Equal(t, "the request", []any{request.Run, request.ResumedRun, request.Origin.Place}, []any{run + 2, resumed, "the web page"})
	}
}
