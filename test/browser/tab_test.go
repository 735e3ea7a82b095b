package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// tab is a browser of its own, used with real clicks and keys. A script error or
// a breach of the Content-Security-Policy fails the test.
type tab struct {
	t      *testing.T
	ctx    context.Context
	server *harness.Server
}

func newTab(t *testing.T, server *harness.Server) *tab {
	t.Helper()
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("HEDDLE_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		shareddata.Missing(t, "Chromium is not installed: "+err.Error())
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(must.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium refuses to start as root with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	})
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The browser logs each refusal of the API as an error of the network.
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("the browser reports: %s (%s:%d)", message, message.URL, message.Line+1)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); stopBrowser(); <-read })
	b := &tab{t, ctx, server}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

// signedIn returns a tab that shows the list of jobs.
func signedIn(t *testing.T, server *harness.Server) *tab {
	t.Helper()
	b := newTab(t, server)
	b.open("")
	b.signIn(server.Token)
	b.see("h1", "Jobs")
	return b
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.fill("[name=token]", token)
	b.fill("[name=user]", "ada")
	b.click("button", "Sign in")
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must.Succeed(b.t, chromedp.Do(b.ctx, steps...))
}

// open loads the page if need be, and goes to a route such as "jobs/a".
func (b *tab) open(route string) {
	b.t.Helper()
	if strings.HasPrefix(evaluate[string](b, "location.href"), b.server.URL()) {
		evaluate[string](b, "location.hash = %s", "#/"+route)
		return
	}
	b.do(chromedp.Navigate(b.server.URL() + "/#/" + route))
}

// script puts its arguments into a format as JavaScript values.
func script(format string, arguments ...any) string {
	literals := make([]any, len(arguments))
	for i, argument := range arguments {
		literal, _ := json.Marshal(argument)
		literals[i] = string(literal)
	}
	return fmt.Sprintf(format, literals...)
}

func evaluate[T any](b *tab, format string, arguments ...any) T {
	b.t.Helper()
	return must.Get(chromedp.Run(b.ctx, chromedp.Evaluate[T](script(format, arguments...), chromedp.EvalAwaitPromise)))(b.t)
}

// await waits until an expression is true. It outlasts a navigation.
func (b *tab) await(expression string) {
	b.t.Helper()
	var done bool
	var err error
	if !must.Await(func() bool {
		done, err = chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && done
	}) {
		b.t.Fatalf("gave up on %s (%v); the page shows:\n%.4000s", expression, err, evaluate[string](b, "document.body.innerText"))
	}
}

// element is the expression for the first match of a selector that shows a text.
func element(selector, text string) string {
	return script(`[...document.querySelectorAll(%s)].find((e) => e.innerText.replace(/\s+/g, " ").includes(%s))`, selector, text)
}

func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.await(element(selector, text))
}

func (b *tab) seeCount(selector string, count int) {
	b.t.Helper()
	b.await(script("document.querySelectorAll(%s).length === %s", selector, count))
}

func (b *tab) click(selector, text string) {
	b.t.Helper()
	// A live update can move the element between finding it and the click, so a
	// click that lands elsewhere is swallowed and tried again.
	const aim = `(() => {
		const target = %s;
		if (!target) return [];
		window.hit = false;
		addEventListener("click", (event) => {
			window.hit = target.contains(event.target);
			if (!window.hit) event.preventDefault(), event.stopPropagation();
		}, { capture: true, once: true });
		target.scrollIntoView({ block: "center" });
		const box = target.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`
	must.Eventually(b.t, "a click on "+selector+" "+text, func() bool {
		b.see(selector, text)
		point := must.Get(chromedp.Run(b.ctx, chromedp.Evaluate[[]float64](fmt.Sprintf(aim, element(selector, text)))))(b.t)
		if len(point) == 0 {
			return false
		}
		b.do(chromedp.MouseClickXY(point[0], point[1]))
		return evaluate[bool](b, "window.hit")
	})
}

// fill replaces a field's text.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.click(selector, "")
	evaluate[chromedp.Void](b, "document.activeElement.select()")
	must.Get(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text}))(b.t)
}

// command has the focused field carry out the browser's editing commands, such as "paste".
func (b *tab) command(names ...string) {
	b.t.Helper()
	must.Get(chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Commands: names}))(b.t)
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}
