package browser

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const markup = `<script>document.title="ran"</script><img src=x onerror=alert(1)>`

func (b *tab) seeMarkupAsText(selector string) {
	b.t.Helper()
	b.see(selector, markup)
	b.seeCount("#app script, main img", 0)
}

func TestSubmitWatchScaleStop(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := server.Job("journey")
		b := newTab(t, server)
		b.open("")
		b.signIn("wrong")
		b.see("[role=alert]", "token")
		b.signIn(server.Token)
		b.see("h2", "No jobs yet")

		b.click("a", "New job")
		b.fill("[name=name]", job.Name)
		b.fill("[name=description]", markup)
		b.fill("[name=memory]", "512 MiB")
		b.fill("[name=command]", "echo '"+markup+"'\nuntil [ -e '"+job.Dir+"/go' ]; do sleep 0.1; done\necho later from $TASK_INDEX\nsleep 600")
		b.click("button", "Submit")
		b.see("h1", "journey Running")
		b.seeMarkupAsText(".subtitle")
		b.see(".facts", "User ada")

		b.click("td a", "worker/0")
		b.seeMarkupAsText(".terminal .line")
		job.Touch("go")
		b.see(".terminal .line", "later from 0")
		b.seeCount(".terminal .line", 2)

		b.click("button", "Scale")
		b.fill("dialog [name=worker]", "2")
		b.press(kb.Enter)
		b.see(".role", "2 running")
		b.fill("input.index", "1")
		b.see(".terminal .line", "later from 1")
		tasks := job.AwaitRunning(2)

		b.open("jobs")
		b.seeMarkupAsText("td")
		b.visit([]view{
			{"nodes-" + string(server.Setup), "nodes", ".totals", "3 of 3"},
			{"queues-" + string(server.Setup), "queues", "td", "root"},
		})
		b.do(chromedp.Navigate(trackingURL(t, server, job)))
		b.see("h1", "journey Running")

		b.click("button", "Stop")
		b.click("dialog button", "Stop")
		b.see("h1", "journey Stopped")
		job.AwaitExit(framework.ExitAppStopFrameworkRequested)
		harness.AwaitGone(t, tasks[0].PID, tasks[1].PID)

		b.click("a", "Run again")
		b.click("button", "Submit")
		b.click("dialog button", "Run")
		b.see(".role", "2 running")
		b.click("button", "Delete")
		b.click("dialog button", "Delete")
		b.see("td a", "journey@1")
		b.seeCount("tbody tr", 1)
	})
}

// trackingURL leads, on Hadoop, through the ResourceManager's web proxy. The rig's
// calls itself localhost, where it does not listen, so only the path is believed.
func trackingURL(t *testing.T, server *harness.Server, job *harness.Job) string {
	reported := must.Get(url.Parse(*job.Snapshot().Status.ApplicationTrackingURL))(t)
	if server.Cluster != nil {
		return server.Cluster.RMURLs()[0] + reported.RequestURI()
	}
	return server.URL() + reported.RequestURI()
}

func TestRetriesAndExitReasons(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	b := signedIn(t, server)
	job := server.Submit("flaky", `
		taskRoles:
		  main:
		    taskNumber: 1
		    taskRetryPolicy: {maxRetryCount: 1}
		    taskService:
		      entryPoint: |
		        if [ -e $SCRATCH/fail ]; then seq 60000; echo out of luck >&2; exit 4; fi
		        echo first run
		        until [ -e $SCRATCH/fail ]; do sleep 0.1; done
		        exit 3`)
	b.open("jobs/flaky/logs")
	b.see(".terminal", "first run")
	job.Touch("fail")
	b.see(".terminal", "59999 60000")
	b.see(".terminal .note", "Earlier output is in the download")
	b.await(`(({ scrollTop, scrollHeight, clientHeight }) => scrollTop + clientHeight >= scrollHeight - 1)(document.querySelector(".terminal"))`)
	b.fill("[type=search]", "59998")
	b.seeCount(".terminal .line", 1)

	saved := must.Get(os.ReadFile(b.download("[aria-label^=Download]", "", "flaky-main-0-stdout.log")))(t)
	must.Equal(t, "the lines that were saved", strings.Count(string(saved), "\n"), 60000)

	b.see("h1", "flaky Failed")
	b.click(".explanations a", "Read the log of main/0")
	b.see(".terminal", "out of luck")
	b.click(".tabs a", "Timeline")
	b.seeCount(".lane:last-child .attempt.failed", 2)
	b.see("tr", "out of luck")
	b.click(".lane:last-child .attempt", "")
	b.see(".terminal", "first run")
	b.see(".callout", "Exit 3")
}

func TestSubmitFormWithoutAToken(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{Flags: []string{"--auth", "header"}})
	server.Submit("taken", `taskRoles: {old: {taskNumber: 0, taskService: {entryPoint: "true"}}}`)
	b := newTab(t, server)
	b.open("submit")
	b.fill("[name=command]", "echo secret")
	b.click("#account", "default")
	b.fill("dialog [name=user]", "grace")
	b.press(kb.Enter)
	b.see("#account", "grace")
	must.Equal(t, "the command of the user before", b.value("[name=command]"), "")
	for _, runtime := range framework.RuntimeNames() {
		b.see("[aria-label=Runtime] option", runtime)
	}

	b.fill("[name=name]", "taken")
	b.fill("[name=command]", "true")
	b.fill("[name=gpus]", "2")
	b.click("button", "Check placement")
	b.see("aside", "Every task fits now")
	b.see("aside tr", "worker/0 127.0.0.")
	b.fill("[name=gpus]", "5")
	b.click("button", "Check placement")
	b.see("aside", "1 task of worker can never be placed")

	b.click("button", "Descriptor")
	b.await(`document.querySelector("[name=text]")?.value.includes("name: grace")`)
	b.fill("[name=text]", "taskRoles: {new: {taskNumber: -1, taskService: {entryPoint: 'true'}}}")
	b.click("button", "Submit")
	b.see("[role=alert]", "taskNumber")
	b.await(`document.querySelector("[name=text]").value.includes("-1")`)

	file := server.WriteFile("job.yaml", "\ufeffDescription: x\r\ntaskRoles: {new: {taskNumber: 1, taskService: {entryPoint: 'true'}}}\r\n")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{file}))
	b.await(`document.querySelector("[name=text]").value.includes("Description")`)
	b.click("button", "Submit")
	b.click("dialog button", "Replace")
	b.see(".notices", "Description")
	b.see(".role", "1 succeeded")
}

func TestPageOutlastsARestartAndChangesUser(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	job := server.Submit("steady", `taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "echo before; until [ -e $SCRATCH/go ]; do sleep 0.1; done; echo after"}}}`)
	b := signedIn(t, server)
	b.open("jobs/steady/logs")
	b.see(".terminal", "before")
	server.Kill()
	b.see(".connection", "Reconnecting")
	job.Touch("go")
	server.Start()
	b.see(".connection", "Live")
	b.see("h1", "steady Succeeded")
	b.see(".terminal", "before after")
	b.seeCount(".terminal .line", 2)

	b.do(chromedp.Reload())
	b.click("#account", "ada")
	b.click("dialog button", "Sign out")
	b.see("h1", "Sign in")
	b.await("sessionStorage.length + localStorage.length === 0")

	personal := must.Get(server.IssueToken(t.Context(), client.TokenRequest{User: "grace"}))(t)
	b.signIn(personal.Secret)
	b.see("#account", "grace")
	b.see("[role=alert]", "steady")
}
