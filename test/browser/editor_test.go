package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const editorText = "[name=text]"

func (b *tab) value(selector string) string {
	b.t.Helper()
	b.seeCount(selector, 1)
	return evaluate[string](b, "document.querySelector(%s).value", selector)
}

func (b *tab) seeValue(selector, text string) {
	b.t.Helper()
	b.await(script("document.querySelector(%s)?.value.includes(%s)", selector, text))
}

// edit replaces a part of the editor's text.
func (b *tab) edit(old, replacement string) {
	b.t.Helper()
	b.seeValue(editorText, old)
	b.fill(editorText, strings.Replace(b.value(editorText), old, replacement, 1))
}

// seeCursorAt requires the cursor before a text, on a line that is in view, and level
// with its number and its mark.
func (b *tab) seeCursorAt(line int, text string) {
	b.t.Helper()
	b.await(script(`(() => {
		const [line, text, field] = [%s, %s, document.activeElement];
		if (field.name !== "text" || !field.value.startsWith(text, field.selectionStart)) return false;
		if (field.value.slice(0, field.selectionStart).split("\n").length !== line) return false;
		const box = field.getBoundingClientRect(), style = getComputedStyle(field);
		const middle = box.top + parseFloat(style.paddingTop) + (line - 0.5) * parseFloat(style.lineHeight) - field.scrollTop;
		const numbers = document.querySelector(".numbers").firstChild, number = new Range();
		number.setStart(numbers, numbers.data.indexOf(String(line)));
		number.setEnd(numbers, number.startOffset + 1);
		const mark = [...document.querySelectorAll(".mark")].find((each) => each.textContent === String(line));
		const isLevel = (each) => each && (({ top, bottom }) => Math.abs((top + bottom) / 2 - middle) < 2)(each.getBoundingClientRect());
		return middle > Math.max(0, box.top) && middle < Math.min(innerHeight, box.bottom) && isLevel(number) && isLevel(mark);
	})()`, line, text))
}

func TestEditorGoesToTheError(t *testing.T) {
	b := signedIn(t, harness.Start(t, harness.Embedded, harness.Options{}))
	b.open("submit")
	b.fill("[name=name]", "long")
	b.fill("[name=command]", "true")
	b.fill("[name=memory]", "lots")
	b.click("button", "Submit")
	b.see("[role=alert]", "lots")
	b.await(`document.activeElement.name === "memory"`)

	var text strings.Builder
	text.WriteString("description: " + strings.Repeat("wider than the editor ", 40) + "\nenv:\n")
	for i := range 300 {
		fmt.Fprintf(&text, "  V%d: x\n", i)
	}
	text.WriteString("taskRoles:\n  main:\n    taskNumber: -1\n    taskService:\n      entryPoint: 'true'\n      resource: {gpus: 1}\n")
	b.click("button", "Descriptor")
	b.fill(editorText, text.String())
	b.click("button", "Submit")
	b.seeCursorAt(305, "taskNumber: -1")
	b.inspect("editor")
	b.click(".problem", "Line 308")
	b.seeCursorAt(308, "resource:")

	// The problems follow their lines while others are mended.
	b.click(".problem", "Line 305")
	b.press(kb.Home + kb.Enter + kb.Enter)
	b.click(".problem", "Line 310")
	b.seeCursorAt(310, "resource:")

	b.fill(editorText, "{\n  \"taskRoles\": {\n    oops\n  }\n}")
	b.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(2))) // Ctrl
	b.seeCursorAt(3, "oops")
}

func TestTypedWorkIsKept(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	for _, name := range []string{"first", "second"} {
		server.Submit(name, `taskRoles: {main: {taskNumber: 0, taskService: {entryPoint: echo `+name+`}}}`)
	}
	b := signedIn(t, server)
	b.open("submit")
	b.fill("[name=name]", "short")
	b.fill("[name=command]", "echo short")
	b.click("button", "Descriptor")
	b.edit("echo short", "echo whole")
	b.fill("[name=name]", "whole")
	b.open("submit?from=first")
	b.edit("echo first", "echo one")
	b.open("submit?from=second")
	b.edit("echo second", "echo two")

	evaluate[chromedp.Void](b, "history.back()")
	b.seeValue(editorText, "echo one")
	b.do(chromedp.Reload())
	b.seeValue(editorText, "echo one")
	evaluate[chromedp.Void](b, "history.forward()")
	b.seeValue(editorText, "echo two")
	b.click("a", "Back to the job")
	b.click("a", "Edit draft")
	b.seeValue(editorText, "echo two")
	b.click("button", "Discard draft")
	b.click("dialog button", "Discard")
	b.seeValue(editorText, "echo second")

	b.open("submit")
	b.seeValue(editorText, "echo whole")
	b.click("button", "Command")
	b.seeValue("[name=command]", "echo short")
	b.click("button", "Submit")
	b.see("h1", "short")
	b.open("submit")
	must.Equal(t, "the command once it is submitted", b.value("[name=command]"), "")
	b.click("button", "Descriptor")
	b.seeValue(editorText, "echo whole")

	b.click("#account", "ada")
	b.click("dialog button", "Sign out")
	b.see("h1", "Sign in")
	b.await("sessionStorage.length + localStorage.length === 0")
	b.signIn(server.Token)
	b.see("h1", "New job")
	b.open("submit?from=first")
	b.seeValue(editorText, "echo first")
}
