package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

const jsonSpace = " \t\r\n"

// parseJSON lets the standard library judge the text, then walks it for lines
// and key order, which the library does not give.
func parseJSON(text []byte) (Document, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(new(json.RawMessage)); err != nil {
		return Document{}, explainJSON(text, err)
	}
	end := int(decoder.InputOffset())
	walker := jsonWalker{rest: string(text[:end]), line: 1}
	root, err := walker.value(1)
	if err != nil {
		return Document{}, err
	}
	document := Document{Root: root}
	if trailing := bytes.TrimLeft(text[end:], jsonSpace); len(trailing) > 0 {
		document.TrailingLine = lineAt(text, len(text)-len(trailing))
	}
	return document, nil
}

func explainJSON(text []byte, err error) error {
	fault, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return &Error{lineAt(text, len(bytes.TrimRight(text, jsonSpace))), "not valid JSON: the text ends before every bracket and quote is closed"}
	}
	offset := min(max(int(fault.Offset)-1, 0), len(text)-1)
	message := "not valid JSON: " + fault.Error()
	switch char := text[offset]; {
	case char == '/' || char == '#':
		message += "; JSON has no comments, but YAML has"
	case (char == '}' || char == ']') && bytes.HasSuffix(bytes.TrimRight(text[:offset], jsonSpace), []byte(",")):
		message += "; remove the comma before it"
	case char == '\'' || bytes.HasPrefix(text[offset:], []byte("“")):
		message += `; strings need straight double quotes (")`
	}
	return &Error{lineAt(text, offset), message}
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// jsonWalker builds the tree of a text that is known to be valid.
type jsonWalker struct {
	rest string
	line int
	budget
}

// peek skips to the next token, and returns its first byte.
func (w *jsonWalker) peek() byte {
	for ; ; w.rest = w.rest[1:] {
		switch w.rest[0] {
		case '\n':
			w.line++
		case ' ', '\t', '\r', ',', ':':
		default:
			return w.rest[0]
		}
	}
}

func (w *jsonWalker) value(depth int) (*Node, error) {
	first := w.peek()
	node := &Node{Line: w.line}
	if err := w.spend(w.line, depth, 0); err != nil {
		return nil, err
	}
	switch first {
	case '{':
		node.Kind = Map
		return node, w.contents(node, '}', depth)
	case '[':
		node.Kind = List
		return node, w.contents(node, ']', depth)
	case '"':
		node.Kind = String
		node.Text = w.quoted()
	case 'n':
		node.Kind = Null
		node.Text = w.word()
	case 't', 'f':
		node.Kind = Bool
		node.Text = w.word()
	default:
		node.Kind = Number
		node.Text = w.word()
	}
	return node, nil
}

func (w *jsonWalker) contents(node *Node, closing byte, depth int) error {
	for w.rest = w.rest[1:]; w.peek() != closing; {
		member := Member{Line: w.line}
		if node.Kind == Map {
			member.Key = w.quoted()
		}
		var err error
		member.Value, err = w.value(depth + 1)
		if err != nil {
			return err
		}
		if node.Kind == Map {
			node.Members = append(node.Members, member)
		} else {
			node.Items = append(node.Items, member.Value)
		}
	}
	w.rest = w.rest[1:]
	return nil
}

func (w *jsonWalker) word() string {
	length := strings.IndexAny(w.rest, jsonSpace+",]}")
	if length < 0 {
		length = len(w.rest)
	}
	return w.take(length)
}

func (w *jsonWalker) quoted() string {
	end := 1
	for ; w.rest[end] != '"'; end++ {
		if w.rest[end] == '\\' {
			end++
		}
	}
	literal := w.take(end + 1)
	if !strings.Contains(literal, `\`) {
		// A copy, so that a kept value does not pin the whole document.
		return strings.Clone(literal[1:end])
	}
	var text string
	_ = json.Unmarshal([]byte(literal), &text) // the literal is valid
	return text
}

func (w *jsonWalker) take(length int) string {
	taken := w.rest[:length]
	w.rest = w.rest[length:]
	return taken
}
