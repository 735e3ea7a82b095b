package browser

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// download clicks, and returns the path of the file that the browser then saves under a name.
func (b *tab) download(selector, text, name string) string {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), name)
	must.Get(chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: filepath.Dir(path)}))(b.t)
	b.click(selector, text)
	must.Eventually(b.t, name+" to be saved", func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Size() > 0
	})
	return path
}

func TestOutputsAreListedAndFetched(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := server.Submit("results", `
			taskRoles:
			  main:
			    taskNumber: 1
			    taskService:
			      entryPoint: |
			        cd $HEDDLE_OUTPUT_DIR
			        mkdir -p step-10 step-9 'odd #1 & 50%?'
			        head -c 3145728 /dev/zero | tee step-9/model.pt > step-10/model.pt
			        echo odd > 'odd #1 & 50%?/é + 100%.txt'
			        echo markup > '<img src=x onerror=alert(1)>'
			        echo latin > $'caf\xe9'
			        ln -s step-10 latest
			        exec sleep 600`)
		b := signedIn(t, server)
		b.open("jobs/results")
		b.click(".tabs a", "Outputs")
		b.see("tr", "latest → step-10")
		b.see("tr", "step-10/ 1 file 3 MiB")
		b.see("tr", "<img src=x onerror=alert(1)>")
		b.seeCount("main img", 0)
		b.see(".outputs .place", job.Snapshot().Status.OutputDir)
		b.inspect("outputs-" + string(server.Setup))

		latin := b.download("td button", "caf", "caf_")
		must.Equal(t, "a file whose name is not UTF-8", string(must.Get(os.ReadFile(latin))(t)), "latin\n")
		b.click("td a", "odd #1")
		b.see(".breadcrumbs", "odd #1 & 50%?")
		saved := b.download("td button", "é + 100%.txt", "é + 100%.txt")
		must.Equal(t, "the file", string(must.Get(os.ReadFile(saved))(t)), "odd\n")
		b.click(".breadcrumbs a", "Outputs")
		b.fill("[type=search]", "model")
		b.seeCount("tbody tr", 2)
		b.see("h1", "results Running")

		b.click("button", "Delete")
		b.see("dialog label", "Delete its outputs too (6 files, 6 MiB)")
		b.inspect("delete")
		b.click("dialog button", "Delete")
		b.see("h1", "results@1 Deleted")
		b.open("jobs/results")
		b.see("h1", "results Deleted")
		b.inspect("deleted")
		all := must.Get(zip.OpenReader(b.download("button", "Download all", "results@1-outputs.zip")))(t)
		defer all.Close()
		must.Equal(t, "the size of the model", must.Get(must.Get(all.Open("step-10/model.pt"))(t).Stat())(t).Size(), 3<<20)

		b.click("button", "Delete outputs")
		b.click("dialog button", "Delete")
		b.see("h2", "There is no job named results")
	})
}

func TestResumeAndEarlierRuns(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("train", `
		taskRoles:
		  main:
		    taskNumber: 1
		    taskService:
		      entryPoint: |
		        cd $HEDDLE_OUTPUT_DIR
		        if [ -e checkpoint ]; then echo went on; exec sleep 600; fi
		        echo began; echo 1 > checkpoint; exit 3`).AwaitExit(3)
	b := signedIn(t, server)
	b.open("jobs/train/logs")
	b.see(".terminal", "began")
	b.click("button", "Resume")
	b.fill("dialog [name='tasks main']", "0")
	b.press(kb.Enter)
	b.see("dialog [role=alert]", "nothing would run")
	b.fill("dialog [name=limit]", "1.5")
	b.fill("dialog [name=retries]", "4")
	b.fill("dialog [name='tasks main']", "2")
	b.inspect("resume")
	b.press(kb.Enter)
	b.see(".role", "2 running")
	b.see(".facts", "Run 2, resumed from 1")
	descriptor := must.Get(server.Request(t.Context(), "train"))(t).Descriptor
	must.Equal(t, "the time limit", descriptor.MaxRunTimeSec, 5400)
	must.Equal(t, "the retries", descriptor.TaskRoles["main"].TaskRetryPolicy.MaxRetryCount, 4)
	b.click(".tabs a", "Logs")
	b.see(".terminal", "went on")

	b.click(".tabs a", "Runs")
	b.seeCount("tbody tr", 2)
	b.inspect("runs")
	b.click("td a", "Run 1")
	b.see("h1", "train@1 Failed")
	b.see(".callout", "This is an earlier run")
	b.seeCount("[aria-label^=Scale]", 0)
	b.click(".tabs a", "Logs")
	b.see(".terminal", "began")
	b.inspect("earlier-run")
	b.click(".tabs a", "Outputs")
	b.see("tr", "checkpoint")

	// An earlier run's descriptor never replaces the latest unasked.
	b.click("a", "Run again")
	b.click("button", "Submit")
	b.see("dialog", "Replace train?")
	b.press(kb.Escape)

	b.open("jobs")
	b.see("tr", "train@1 Failed")
	b.see("tr", "train Running")
}

func TestDeleteWithOutputs(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	job := server.Submit("scrap", `taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "echo 1 > $HEDDLE_OUTPUT_DIR/a; exec sleep 600"}}}`)
	b := signedIn(t, server)
	b.open("jobs/scrap/outputs")
	b.see(".outputs .facts", "1 file")
	file := filepath.Join(job.Snapshot().Status.OutputDir, "a")
	must.Get(os.Stat(file))(t)
	b.click("button", "Delete")
	b.click("dialog label", "Delete its outputs too")
	b.click("dialog button", "Delete")
	b.see(".notices", "Deleted the outputs")
	if _, err := os.Stat(file); !os.IsNotExist(err) {
		t.Errorf("the output is still there: %v", err)
	}
}

func TestWhatWasLeftOutIsNamed(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("bulky", `taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "echo 1 > small; truncate -s 100G huge.bin"}}}`).AwaitEnd()
	b := signedIn(t, server)
	b.open("jobs/bulky/outputs?q=small")
	b.see(".callout", "huge.bin")
	b.see("tr", "main-0/small")
	b.inspect("left-out")
}

func TestAHundredThousandOutputs(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("shards", `taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "cd $HEDDLE_OUTPUT_DIR; seq -f part-%g 100000 | xargs touch"}}}`).AwaitExit(0)
	b := signedIn(t, server)
	b.open("jobs/shards/outputs")
	b.see(".pager", "1–100 of 100,000")
	b.press("]")
	b.see("tbody tr:first-child", "part-101")
	b.fill("[type=search]", "part-9999")
	b.seeCount("tbody tr", 11)
}
