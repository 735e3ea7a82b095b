package browser

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

var screenshots = flag.String("screenshots", "", "save each view in this folder: light, dark and on a phone")

// inspect requires that the view fit a phone's width, and takes its screenshots.
func (b *tab) inspect(name string) {
	b.t.Helper()
	b.seeCount(".loading", 0)
	b.capture(name + "-light")
	evaluate[string](b, `document.documentElement.dataset.theme = "dark"`)
	b.capture(name + "-dark")
	evaluate[string](b, `document.documentElement.dataset.theme = ""`)
	b.do(chromedp.EmulateViewport(390, 800))
	if width := evaluate[int](b, "document.documentElement.scrollWidth"); width > 390 {
		b.t.Errorf("%s is %d pixels wide on a screen of 390", name, width)
	}
	b.capture(name + "-phone")
	b.do(chromedp.EmulateViewport(1280, 800))
}

func (b *tab) capture(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	image := must.Get(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))(b.t)
	must.Succeed(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644))
}

type view struct{ name, route, selector, text string }

func (b *tab) visit(views []view) {
	b.t.Helper()
	for _, v := range views {
		b.open(v.route)
		b.see(v.selector, v.text)
		b.inspect(v.name)
	}
}

func TestEmptyViews(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{Flags: []string{"--nodes", "1", "--node-gpus", "0"}})
	b := newTab(t, server)
	b.visit([]view{{"sign-in", "", "h1", "Sign in"}})
	b.signIn(server.Token)
	b.visit([]view{
		{"empty-jobs", "jobs", "h2", "No jobs yet"},
		{"empty-nodes", "nodes", ".node", "127.0.0.1"},
		{"empty-queues", "queues", "td", "root"},
		{"empty-submit", "submit", "h1", "New job"},
		{"missing-job", "jobs/absent", "h2", "There is no job named absent"},
		{"missing-page", "nowhere", "h2", "There is no such page"},
	})
}

func TestCrowdedViews(t *testing.T) {
	server := crowdedCluster(t)
	b := signedIn(t, server)
	b.visit([]view{
		{"jobs", "jobs", ".segments", "All8 Running4 Waiting1 Succeeded1 Failed1 Stopped1"},
		{"tasks", "jobs/llama-pretrain", "tr", "0–7"},
		{"logs", "jobs/llama-pretrain/logs", ".terminal .green", "step 2000"},
		{"descriptor", "jobs/llama-pretrain/descriptor", ".document", "gpuNumber: 8"},
		{"waiting", "jobs/diffusion-xl", ".callout.waiting", "0 of 8 nodes fit"},
		{"timeline", "jobs/whisper-finetune/timeline", "td", "ValueError: the batch has no samples"},
		{"master-log", "jobs/whisper-finetune/logs?role=*master", ".terminal .line", ""},
		{"edit", "submit?from=vit-sweep", "label", "Descriptor"},
		{"queues", "queues", "tr", "language"},
		{"nodes", "nodes", ".totals", "41 of 56"},
	})

	t.Run("the map names holders, and an admin quarantines", func(t *testing.T) {
		b := &tab{t, b.ctx, server}
		b.seeCount(".gpus .held", 41)
		b.fill("[type=search]", "llama")
		b.seeCount(".node", 3)
		b.see(".holders", "llama-pretrain 0–7")
		b.fill("[type=search]", "127.0.0.6")
		b.click(".node button", "127.0.0.6")
		b.see("dialog li", "GPU 7 quarantined: Xid 79")
		b.inspect("node")
		must.Succeed(t, server.Quarantine(t.Context(), "127.0.0.6", client.QuarantineRequest{Reason: "a fan rattles"}))
		b.see("dialog li", "a fan rattles")
		b.click("dialog button", "Lift")
		b.see("dialog [role=status]", "Lifted the quarantine of the node. Still in quarantine: GPU 7.")
		b.seeCount("dialog .quarantine", 1)
		b.click("dialog button", "Lift")
		b.seeCount(".gpus .quarantined", 0)
		b.click("dialog label", "GPU 2")
		b.fill("dialog [name=reason]", markup)
		b.click("dialog button", "Quarantine")
		b.seeMarkupAsText(".holders")
		nodes := must.Get(server.Nodes(t.Context()))(t)
		node := nodes[slices.IndexFunc(nodes, func(node client.Node) bool { return node.Host == "127.0.0.6" })]
		if node.Quarantine != nil || node.GPUs[2].Quarantine == nil || node.GPUs[7].Quarantine != nil {
			t.Errorf("got %+v, want only GPU 2 in quarantine", node)
		}
	})

	t.Run("keys alone find and open a job", func(t *testing.T) {
		b := &tab{t, b.ctx, server}
		b.press("gj")
		b.seeCount("tbody tr", 8)
		b.press("/")
		b.await(`document.activeElement.type === "search"`)
		b.fill("[type=search]", "ADA")
		b.seeCount("tbody tr", 2)
		b.press(kb.Escape + "jj" + kb.Enter)
		b.see("h1", "llama-pretrain")
		b.press("?")
		b.see("dialog", "Go to queues")
		b.inspect("keys")
		b.press(kb.Escape)
		b.seeCount("dialog", 0)
		b.press("t")
		b.do(chromedp.Reload())
		b.await(`getComputedStyle(document.documentElement).colorScheme === "dark"`)
	})

	t.Run("filters and order", func(t *testing.T) {
		b := &tab{t, b.ctx, server}
		b.open("jobs?user=grace")
		b.seeCount("tbody tr", 3)
		b.click("th button", "GPUs")
		b.see("tbody tr:last-child", "tokenize-corpus")
		b.click("th button", "GPUs")
		b.see("tbody tr:first-child", "tokenize-corpus")
		b.click(".segments button", "Failed")
		b.click("button", "Clear the filters")
		b.seeCount("tbody tr", 8)
	})
}

func TestTenThousandTasks(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("sweep", `
		taskRoles:
		  coordinator: {taskNumber: 1, taskService: {entryPoint: exec sleep 3600}}
		  trial: {taskNumber: 10000, taskService: {entryPoint: exec sleep 3600, resource: {gpuNumber: 4, cpuNumber: 1, memoryMB: 1024}}}`).AwaitRunning(4)
	b := signedIn(t, server)
	b.visit([]view{
		{"many-timeline", "jobs/sweep/timeline", ".lane", "trial/98"},
		{"many-tasks", "jobs/sweep", ".role", "3 running 9,997 waiting"},
	})
	b.seeCount("tbody tr", 100)
	b.press("]")
	b.see(".pager", "101–200 of 10,001")
	b.see("tbody tr:first-child", "trial/99")
	b.open("jobs/sweep?role=trial&page=100")
	b.see("tbody tr:last-child", "trial/9999")
	b.click(".segments button", "Running")
	b.seeCount("tbody tr", 3)
}
