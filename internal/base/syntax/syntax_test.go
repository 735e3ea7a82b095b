package syntax

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/texttest"
)

// outline shows a tree with each key's line.
func outline(node *Node) string {
	var parts []string
	switch node.Kind {
	case List:
		for _, item := range node.Items {
			parts = append(parts, outline(item))
		}
	case Map:
		for _, member := range node.Members {
			parts = append(parts, fmt.Sprintf("%s@%d=%s", member.Key, member.Line, outline(member.Value)))
		}
	default:
		return node.String()
	}
	return "(" + strings.Join(parts, " ") + ")"
}

func anyTree(*Node) int { return 0 }

func TestSpellingsOfOneDocument(t *testing.T) {
	const asJSON, asYAML = "{\"a\": \"é/😀\",\n\"b\": [1.10, true, null]}", "a: é/😀\nb: [1.10, true, null]\n"
	spellings := map[string]string{
		"JSON":                asJSON,
		"YAML":                asYAML,
		"CRLF":                strings.ReplaceAll(asYAML, "\n", "\r\n"),
		"tabs and escapes":    "{\t\"a\":\t\"\\u00e9\\/\\ud83d\\ude00\",\r\n\t\"b\": [1.10,true,null]}",
		"flow YAML":           "{a: 'é/😀',\n b: [1.10, true, null],}",
		"empty last document": asYAML + "---\n",
	}
	maps.Copy(spellings, texttest.Marked(asJSON))
	for name, text := range spellings {
		document := must.Get(Parse([]byte(text), Any, anyTree))(t)
		must.Equal(t, name, outline(document.Root), `(a@1="é/😀" b@2=(1.10 true null))`)
	}
}

func TestYAMLFeatures(t *testing.T) {
	for text, want := range map[string]string{
		"- &p {a: 1, b: 1}\n- &q {b: 2, c: 2}\n- {a: 3, <<: [*p, *q]}": `((a@1=1 b@1=1) (b@2=2 c@2=2) (b@1=1 c@2=2 a@3=3))`,
		"!!com.example.Type\nusers: !!set\n  ? {name: a}\n":            `(users@2=((name@3="a")))`,
		"%YAML 1.2\n---\na: !!str 1":                                   `(a@3="1")`,
		"- a - a\n- b\n  c - d\n- e":                                   `("a - a" "b c - d" "e")`,
		`"<<": x`:                                                      `(<<@1="x")`,
	} {
		must.Equal(t, text, outline(must.Get(Parse([]byte(text), YAML, anyTree))(t).Root), want)
	}
}

func TestRefusals(t *testing.T) {
	laughs := "a0: &a0 x\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, test := range []struct {
		name, text string
		format     Format
		want       string
	}{
		{"last comma", "{\"a\": 1,\n}", JSON, "line 2: not valid JSON: invalid character '}' looking for beginning of object key string; remove the comma"},
		{"comment", "{\n// x\n\"a\": 1}", Any, "JSON has no comments"},
		{"cut short", "{\"a\":\n[1\n", Any, "line 2: not valid JSON: the text ends"},
		{"YAML as JSON", "a: 1", JSON, "line 1: not valid JSON"},
		{"tab", "a:\n\tb: 1", Any, "line 2 is indented with a tab"},
		{"code fence", "```yaml\na: 1\n```", Any, "line 1 is a Markdown code fence"},
		{"comment before JSON", "// note\n{\n  \"a\": 1\n}", Any, "line 1 is a // comment"},
		{"no-break space", "a:\n  b:\u00a01\n  c: 2", Any, "line 2 has a no-break space"},
		{"missing colon", "a:\n  b: 1\n  c 2\n  d: 3", Any, "line 3: not valid YAML: could not find expected ':'"},
		{"text after quotes", "a:\n  b: 1\n  c: 'x' y\n", Any, "line 3: not valid YAML: did not find expected key"},
		{"only tabs", "a: |\n  x\n  \ty\nb:\n\tc: 1\n\td: 2", Any, "line 5: not valid YAML: line 5 is indented with a tab"},
		{"first key too deep", "a:\n   b: 1\n  c: 2", Any, `line 2: not valid YAML: the indentation of "b: 1" is 3, but should probably be 2 spaces`},
		{"two lines out of place", "a:\n   b: 1\n  c: 2\nd:\n  e: 1\n f: 2", Any, `line 2: not valid YAML: the indentation of "b: 1"`},
		{"a block out of place", "a:\n  b: 1\n   c:\n     d: 2\n     e: 3", Any, `line 3: not valid YAML: the indentation of "c:"`},
		{"item folded into the last", "a:\n  - b\n\n    - c\n", Any, `line 4: not valid YAML: the indentation of "- c" is 4`},
		{"slip after many lines", strings.Repeat("a:\n  b: 1\n", 5000) + " c: 2", Any, `line 10001: not valid YAML: the indentation of "c: 2"`},
		{"colon", "a: echo b: c", Any, "put quotes around"},
		{"Latin-1", "a: 1\nb: caf\xe9", Any, "line 2: the byte 0xE9 is not UTF-8"},
		{"UTF-16 with no mark", texttest.Unmarked("a: 1"), Any, "line 1: the text holds NUL bytes"},
		{"two documents", "a: 1\n---\nb: 2", Any, "line 3: a second YAML document"},
		{"local tag", "a: !secret x", Any, "no meaning here"},
		{"merge of a scalar", "<<: 1", Any, "merges objects"},
		{"deep JSON", strings.Repeat("[", 65) + strings.Repeat("]", 65), JSON, "nested more than 64"},
		{"alias of itself", "&a [*a]", Any, "nested more than 64"},
		{"many aliases", laughs, Any, "more than 500000 values"},
		{"long aliases", "- &a " + strings.Repeat("x", 100_000) + strings.Repeat("\n- *a", 100), Any, "more than 8 MiB of text"},
		{"large YAML", strings.Repeat("#", maxYAMLBytes+1), Any, "limit of 1 MiB"},
		{"large JSON", strings.Repeat(" ", MaxBytes+1), JSON, "limit of 8 MiB"},
	} {
		_, err := Parse([]byte(test.text), test.format, anyTree)
		must.Contain(t, fmt.Sprintf("%s: %v", test.name, err), test.want)
	}
}

func TestNearest(t *testing.T) {
	known := []string{"cpuNumber", "memoryMB", "gpuNumber", "portDefinitions"}
	for key, want := range map[string]string{
		"gpuNumbr": "gpuNumber", "cpu_number": "cpuNumber", "memory": "memoryMB", "ports": "portDefinitions", "image": "", "": "",
	} {
		must.Equal(t, "the nearest to "+key, Nearest(key, known), want)
	}
}

// plain converts a tree to what encoding/json makes of the same text.
func plain(node *Node) any {
	switch node.Kind {
	case Map:
		object := map[string]any{}
		for _, member := range node.Members {
			object[member.Key] = plain(member.Value)
		}
		return object
	case List:
		list := []any{}
		for _, item := range node.Items {
			list = append(list, plain(item))
		}
		return list
	case String:
		return node.Text
	}
	return json.RawMessage(node.Text)
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"a":[1,"\"\\",{"b":null}],"a":-1e5}`))
	f.Add([]byte("a: &x {b: 1}\nc: {<<: *x}\n---\n"))
	f.Add([]byte("a:\n   b: |\n    x\n  c:\n  - d\n   - e\n\tf: 1"))
	f.Add([]byte("\xff\xfea\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse(data, Any, anyTree); err != nil && !errors.As(err, new(*Error)) {
			t.Fatalf("the error is a %T", err)
		}
		document, err := Parse(data, JSON, anyTree)
		if err != nil || !json.Valid(data) || !utf8.Valid(data) {
			return
		}
		var twin any
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.UseNumber()
		must.Succeed(t, decoder.Decode(&twin))
		got, _ := json.Marshal(plain(document.Root))
		must.Equal(t, "JSON", string(got), string(must.Get(json.Marshal(twin))(t)))
	})
}
