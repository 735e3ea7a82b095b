package secrets

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shell"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line may name another.
	os.Exit(m.Run())
}

func TestMask(t *testing.T) {
	const pem = "-----BEGIN KEY-----\nMIIEvQIBADANBgkq\n}\n-----END KEY-----\n"
	for name, test := range map[string]struct {
		values     []string
		text, want string
	}{
		"no value":                     {nil, "text", "text"},
		"an empty value":               {[]string{"", " \n"}, "some text\n", "some text\n"},
		"every occurrence":             {[]string{"hunter2"}, "a hunter2 b hunter2", "a *** b ***"},
		"without its line end":         {[]string{"hunter2\r\n"}, "<hunter2>", "<***>"},
		"one that starts another":      {[]string{"abcd", "abcdef"}, "abcdef abcd", "*** ***"},
		"two that overlap":             {[]string{"abcd", "cdef"}, "<abcdef>", "<***>"},
		"only its start":               {[]string{"hunter2"}, "the hunt", "the hunt"},
		"in a URL":                     {[]string{"p@ss/w d"}, "u:p%40ss%2Fw+d@h/p@ss%2Fw%20d", "u:***@h/***"},
		"in JSON":                      {[]string{`a"b\<c`}, `"a\"b\\<c" "a\"b\\\u003cc"`, `"***" "***"`},
		"several lines":                {[]string{pem}, "key: " + pem, "key: ***\n"},
		"several lines, each labelled": {[]string{pem}, "1 MIIEvQIBADANBgkq\n2 }\n", "1 ***\n2 }\n"},
		"several lines, escaped":       {[]string{"a\nb"}, `{"k": "a\nb"}`, `{"k": "***"}`},
	} {
		must.Equal(t, name, NewMask(test.values...).Text(test.text), test.want)
	}
}

func TestAStreamHoldsBackOnlyWhatMayBeASecret(t *testing.T) {
	stream := NewMask("hunter2").Stream()
	must.Equal(t, "the first piece", string(stream.Next([]byte("step 1\rhunt"))), "step 1\r")
	must.Equal(t, "the second", string(stream.Next([]byte("er2"))), "***")
	must.Equal(t, "the third", string(stream.Next([]byte(" hunting"))), " hunting")
}

// maskedWhole is the definition: each stretch that occurrences cover becomes one mark.
func maskedWhole(text string, values []string) string {
	var out strings.Builder
	for i, coveredTo, masking := 0, 0, false; i < len(text); i++ {
		for _, value := range values {
			if strings.HasPrefix(text[i:], value) {
				coveredTo = max(coveredTo, i+len(value))
			}
		}
		if i >= coveredTo {
			out.WriteByte(text[i])
		} else if !masking {
			out.WriteString(Masked)
		}
		masking = i < coveredTo
	}
	return out.String()
}

func TestHowTextIsCutMakesNoDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,6}`), 1, 4).Draw(t, "values")
		pieces := rapid.SliceOfN(rapid.StringMatching(`[abc]{0,5}`), 5, 40).Draw(t, "pieces")
		stream, got := NewMask(values...).Stream(), ""
		for _, piece := range pieces {
			got += string(stream.Next([]byte(piece)))
		}
		must.Equal(t, "the masked text", got+string(stream.Flush()), maskedWhole(strings.Join(pieces, ""), values))
	})
}

func BenchmarkMask(b *testing.B) {
	piece := []byte(strings.Repeat("epoch 3 step 1200 loss 0.4213 lr 3e-4 grad_norm 1.02 tokens/s 48211\n", 1000))
	stream := NewMask("hf_0123456789abcdefghijklmnopqrstuvwx", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4").Stream()
	b.SetBytes(int64(len(piece)))
	for b.Loop() {
		stream.Next(piece)
	}
}

func TestWhatPythonAndBashPrintIsMasked(t *testing.T) {
	const program = `
import json, os, shlex, urllib.parse as url
value = os.environ["V"]
print(url.quote(value), url.quote(value, safe=""), url.quote_plus(value), json.dumps(value), json.dumps(value, ensure_ascii=False), [value], shlex.quote(value))
print(ascii(value), value.encode())`
	for _, value := range []string{
		"hunter/K7+2=", "hunter p@ss:w0rd!", "hunter-pä€😀ss", "hunter !\"#$%&'()*+,-./:~;<=~>?@[\\]^_`{|}~",
		`hunter\2`, "hunter$2`", "hunter'2", `hunter"'2`,
		"{\n \"key\": \"hunter\\n2\",\n \"id\": 1\n}",
	} {
		script := exec.Command("bash", "-c", `exec 2>&1; python3 -c "$0"; export -p | grep -A9 ' V='; printf '%q\n' "$V"; (LC_ALL=C; printf '%q\n' "$V"); set -x; : "$V"`, program)
		script.Env = []string{"V=" + value, "LC_ALL=C.UTF-8", "PATH=" + os.Getenv("PATH")}
		printed := shell.Output(t, script)
		must.Equal(t, "the forms that were printed", strings.Count(printed, "hunter"), 13)
		if masked := NewMask(value).Text(printed); strings.Contains(masked, "hunter") {
			t.Errorf("%q shows in:\n%s", value, masked)
		}
	}
}
