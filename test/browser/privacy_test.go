package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const (
	storage = "JSON.stringify([{ ...sessionStorage }, { ...localStorage }, history.state, location.href])"
	fields  = `[...document.querySelectorAll("input, textarea")].map((field) => field.value).join()`
)

// lacks requires that the value of an expression does not hold a text.
func (b *tab) lacks(expression, text string) {
	b.t.Helper()
	if got := evaluate[string](b, expression); strings.Contains(got, text) {
		b.t.Errorf("%s holds %q: %s", expression, text, got)
	}
}

func TestTheNextUserFindsNothingOfTheLast(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	b := newTab(t, server)
	b.open("")
	for name, leave := range map[string]func(b *tab, tokenID string){
		"signing out": func(b *tab, _ string) {
			b.click("#account", "grace")
			b.click("dialog button", "Sign out")
		},
		"a revoked token": func(b *tab, tokenID string) { must.Succeed(b.t, server.RevokeToken(b.t.Context(), tokenID)) },
		"signing out in another tab": func(b *tab, _ string) {
			// To this page, a frame of its origin is another document that shares its storage.
			evaluate[chromedp.Void](b, `document.body.appendChild(document.createElement("iframe")).contentWindow.localStorage.clear()`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := &tab{t, b.ctx, server}
			token := must.Get(server.IssueToken(t.Context(), client.TokenRequest{User: "grace"}))(t)
			b.click("label", "Stay signed in")
			b.signIn(token.Secret)
			b.see("#account", "grace")
			b.open("submit?q=hunter2")
			b.fill("[name=name]", "first")
			b.fill("[name=command]", "echo hunter2")
			b.click("button", "Descriptor")
			b.edit("echo hunter2", "echo hunter2 again")
			evaluate[chromedp.Void](b, `import("./web/js/overlays.js").then(({ notify }) => notify("failed", "hunter2"))`)
			b.see(".notices", "hunter2")

			leave(b, token.ID)
			b.see("h1", "Sign in")
			b.lacks(storage+" + document.body.textContent", "hunter2")
			b.lacks(storage, token.Secret)

			// With the server's token, anybody can go by the last user's name.
			b.fill("[name=token]", server.Token)
			b.fill("[name=user]", "grace")
			b.click("button", "Sign in")
			b.see("h1", "New job")
			b.lacks(fields, "hunter2")
			b.click("button", "Descriptor")
			b.seeValue(editorText, "taskRoles")
			b.lacks(fields, "hunter2")
			b.click("#account", "grace")
			b.click("dialog button", "Sign out")
			b.see("h1", "Sign in")
		})
	}
}

func TestSecretsAreMaskedKeptAndNeverStored(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	b := signedIn(t, server)
	const value = `hunter2 "$&' #é`
	b.open("submit")
	b.fill("[name=name]", "train")
	// Logs mask a secret, so the task shows its length.
	b.fill("[name=command]", `echo "first $(printf %s "$KEY" | wc -c) bytes"`)
	b.click("button", "Add a secret")
	b.fill("[name=secretName]", "KEY")
	b.fill("[name=secretValue][type=password]", value)
	b.inspect("secrets")
	b.lacks(storage, "hunter2")
	b.do(chromedp.Reload())
	must.Equal(t, "the secret after a reload", []string{b.value("[name=secretName]"), b.value("[name=secretValue]")}, []string{"KEY", ""})
	b.fill("[name=secretValue]", value)
	b.click("button", "Descriptor")
	b.seeValue(editorText, "KEY: null")
	b.click("button", "Submit")
	b.see(".facts", "Secrets KEY")
	server.Job("train").AwaitLog("worker", 0, "first 16 bytes")

	b.click("a", "Run again")
	b.edit("first", "second")
	b.click("button", "Submit")
	b.click("dialog button", "Run")
	b.see(".facts", "Run 2")
	server.Job("train").AwaitLog("worker", 0, "second 16 bytes")

	b.click("a", "Run again")
	b.fill("[name=name]", "copy")
	b.seeCount(`[name="secret KEY"][type=password]:invalid`, 1)
	b.fill(`[name="secret KEY"]`, "hunter2")
	b.lacks(storage, "hunter2")
	b.click("button", "Submit")
	b.see("h1", "copy")
	server.Job("copy").AwaitLog("worker", 0, "second 7 bytes")

	b.click("a", "Run again")
	b.edit("KEY: null", "KEY: hunter2-typed")
	b.lacks(storage, "hunter2")
	b.open("jobs/copy")
	b.click("a", "Run again draft")
	b.click("button", "Submit")
	b.click("dialog button", "Run")
	b.see(".facts", "Run 2")
	server.Job("copy").AwaitLog("worker", 0, "second 13 bytes")
	b.open("jobs/copy/descriptor")
	b.see(".document", "KEY: null")
	b.lacks(storage+" + document.body.textContent", "hunter2")
}

func TestAPastedSecretKeepsItsLines(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	b := signedIn(t, server)
	b.open("submit")
	b.fill("[name=name]", "train")
	b.fill("[name=command]", "first line\nsecond line\n")
	b.command("selectAll", "copy")
	b.fill("[name=command]", `echo "<${KEY^^}>"`)
	b.click("button", "Add a secret")
	b.fill("[name=secretName]", "KEY")
	b.click("[name=secretValue]", "")
	b.command("paste")
	b.press("typed")
	b.click("button", "Submit")
	server.Job("train").AwaitLog("worker", 0, "<FIRST LINE\nSECOND LINE\nTYPED>")
}

func TestACopyOfACommandLinesJobLeavesItsVariablesBehind(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Output("run", "--name", "typed", "--", "true")
	b := signedIn(t, server)
	b.open("submit?from=typed")
	b.seeValue(editorText, "caller:")
	b.fill("[name=name]", "copy")
	b.see(".stale", "will not have the variables")
	b.click("button", "Submit")
	b.see("h1", "copy Succeeded")
}

func TestThePageFindsSecretsInADescriptor(t *testing.T) {
	b := signedIn(t, harness.Start(t, harness.Embedded, harness.Options{}))
	const read = `import("./web/js/secrets.js").then((s) => [s.withValues(%s, new Map([["A", "x"]])), String(s.mayHoldSecret(%[1]s))])`
	for text, want := range map[string][]string{
		"secrets:\n  A:\n  B: null\nenv:\n  A:\n":       {"secrets:\n  A: \"x\"\n  B: null\nenv:\n  A:\n", "false"},
		"env: {}\nsecrets:\n  A: ~":                     {"env: {}\nsecrets:\n  A: \"x\"", "false"},
		"secrets:\n  A: typed\n":                        {"secrets:\n  A: typed\n", "true"},
		"secrets:\n  B:\n    typed\n":                   {"secrets:\n  B:\n    typed\n", "true"},
		"secrets:\n# why\n  B: typed\n":                 {"secrets:\n# why\n  B: typed\n", "true"},
		"secrets:\n- B=typed\n":                         {"secrets:\n- B=typed\n", "true"},
		"secrets: {B: typed}":                           {"secrets: {B: typed}", "true"},
		"secrets:\nB: typed":                            {"secrets:\nB: typed", "true"},
		"Secret: {B: typed}":                            {"Secret: {B: typed}", "true"},
		`{"secrets": {"B": "}", "A": null}, "A": null}`: {`{"secrets": {"B": "}", "A": "x"}, "A": null}`, "true"},
	} {
		must.Equal(t, "what becomes of "+text, evaluate[[]string](b, read, text), want)
	}
}
