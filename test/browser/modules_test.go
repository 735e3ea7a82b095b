package browser

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// TestModules calls the page's modules directly, for the cases that no job makes easily.
func TestModules(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	b := signedIn(t, server)

	t.Run("terminal", func(t *testing.T) {
		const write = `import("./web/js/terminal.js").then(({ Terminal }) => {
			const terminal = new Terminal();
			for (const chunk of %s) terminal.write(chunk);
			return terminal.lines.map((line) => line.text).join("|");
		})`
		for name, test := range map[string]struct {
			chunks []string
			want   string
		}{
			"a line in two chunks":        {[]string{"a\nb", "c\n\nd"}, "a|bc||d"},
			"a progress bar":              {[]string{"\r10%", "\r50%\r", "100%\ndone"}, "100%|done"},
			"CRLF cut in two":             {[]string{"a\r", "\nb\r\n"}, "a|b"},
			"an escape cut in two":        {[]string{"\x1b[3", "1mred\x1b[0m\x1b[2K\n"}, "red"},
			"a window title and a bell":   {[]string{"\x1b]0;title\aa\a\tb"}, "a\tb"},
			"the oldest lines are let go": {[]string{"old\n", strings.Repeat("x\n", 5000)}, strings.Repeat("x|", 4999) + "x"},
		} {
			must.Equal(t, name, evaluate[string](&tab{t, b.ctx, server}, write, test.chunks), test.want)
		}
	})

	t.Run("an edit changes nothing that the user did not", func(t *testing.T) {
		b := &tab{t, b.ctx, server}
		env := map[string]string{}
		for i, value := range []string{
			"", "true", "No", "null", "1e3", "007", "a: b", "a #b", "- x", "x ", " x", "a\nb", "a\n\n  b \nc\n", "a\n\n", "\ta\r\n", "'\"\\", "é\u2028😀\u0085\x7f", "*x", "{a}",
		} {
			env[string(rune('a'+i))] = value
		}
		values := must.Get(json.Marshal(env))(t)
		server.Submit("odd", `{"executionType": "STOP", "env": `+string(values)+`, "taskRoles": {
			"1": {"taskNumber": 1, "applicationCompletionPolicy": {"minFailedTaskCount": null}, "taskService": {"entryPoint": "true"}},
			"no": {"taskNumber": 1, "dependsOn": ["1"], "taskService": {"entryPoint": "a\nb", "resource":
				{"cpuNumber": 1, "memoryMB": 1, "gpuNumber": 2, "gpuAttribute": 4611686018427387905, "portDefinitions": {"http": {"start": 0, "count": 2}}}}}}}`)
		want := must.Get(server.Request(t.Context(), "odd"))(t)
		b.open("submit?from=odd")
		b.fill("[name=name]", "copy")
		b.click("button", "Submit")
		b.see("h1", "copy")
		got := must.Get(server.Request(t.Context(), "copy"))(t)
		// A submission always asks to run.
		got.Descriptor.ExecutionType = want.Descriptor.ExecutionType
		must.Equal(t, "the copy", got.Descriptor, want.Descriptor)
	})

	t.Run("merge", func(t *testing.T) {
		const merge = `import("./web/js/diff.js").then(({ merge }) => {
			const { text, overruled } = merge(...%s.map((letters) => [...letters].join("\n")));
			return [text.replaceAll("\n", ""), ...overruled].join(" -");
		})`
		// Each letter is a line.
		for name, test := range map[string]struct{ base, mine, theirs, want string }{
			"only they changed":       {"abc", "abc", "aXc", "aXc"},
			"neighbouring lines":      {"abcd", "aMcd", "abTd", "aMTd"},
			"additions and deletions": {"abcde", "Mabde", "abcdT", "MabdT"},
			"the same change":         {"abc", "aXc", "aXc", "aXc"},
			"the same line":           {"abcde", "aMcde", "aTcdU", "aMcdU -T"},
			"additions at one place":  {"ab", "aMb", "aTb", "aMb -T"},
			"an addition before mine": {"abc", "aMc", "aTbc", "aTMc"},
			"I rewrote it all":        {"abc", "XY", "aTbc", "XY -T"},
		} {
			must.Equal(t, name, evaluate[string](&tab{t, b.ctx, server}, merge, []string{test.base, test.mine, test.theirs}), test.want)
		}
	})

	t.Run("a mask of 64 GPUs", func(t *testing.T) {
		const show = `import("./web/js/format.js").then(({ gpuMask }) => gpuMask("-9223372036854775793"))`
		must.Equal(t, "the GPUs", evaluate[string](&tab{t, b.ctx, server}, show), "0–3, 63")
	})
}
