// Package syntax reads JSON or YAML into one kind of tree that keeps what a
// helpful reader needs: each value's line, the order and spelling of keys, and
// the text of scalars as written. It bounds the size and depth of that tree.
package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/text"
)

// The limits on a document. The last two apply after YAML aliases are expanded,
// as does MaxBytes.
const (
	MaxBytes     = 8 << 20
	maxYAMLBytes = 1 << 20 // the YAML library builds its whole tree before ours can count it
	maxDepth     = 64
	maxValues    = 500_000
)

// Format is the syntax of a document.
type Format int

// The formats.
const (
	// Any is JSON or YAML, whichever the text is.
	Any Format = iota
	JSON
	YAML
)

// Kind is the type of a value.
type Kind int

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Node is a value.
type Node struct {
	Kind Kind
	// Text is a scalar as written, less its quotes and escapes.
	Text string
	// Plain marks a YAML scalar without quotes, whose Kind is only a guess.
	Plain bool
	// BlockLines are the lines after Line, as written, of a YAML scalar that starts with | or >.
	BlockLines []string
	// Tag is a YAML mapping's explicit tag, if any.
	Tag     string
	Line    int
	Items   []*Node
	Members []Member
}

// Member is an entry of a Map. A key may be repeated.
type Member struct {
	Key   string
	Line  int
	Value *Node
}

// IsScalar reports whether the node is a boolean, a number or a string.
func (n *Node) IsScalar() bool { return n.Kind == Bool || n.Kind == Number || n.Kind == String }

// IsBlank reports whether the node is the nothing after a YAML key's colon.
func (n *Node) IsBlank() bool { return n.Kind == Null && n.Text == "" }

// String shows the value briefly, for a message.
func (n *Node) String() string {
	const longest = 80
	switch {
	case n.Kind == List:
		return "a list"
	case n.Kind == Map:
		return "an object"
	case n.IsBlank():
		return "empty"
	case len(n.Text) > longest:
		return fmt.Sprintf("%.*q...", longest, n.Text)
	case n.Kind == String:
		return fmt.Sprintf("%q", n.Text)
	}
	return n.Text
}

// Document is a parsed text.
type Document struct {
	// Root is nil if the text holds no value.
	Root *Node
	// TrailingLine is where ignored text follows a JSON value, or 0.
	TrailingLine int
	// Misindented, if set, is the likely cause of what the reader will find wrong.
	Misindented *Error
}

// Error says where and why a text cannot be parsed.
type Error struct {
	// Line counts from 1, and is 0 if unknown.
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// ProblemCounter counts what the caller would find wrong with a tree. When a line is
// wrongly indented, Parse tries several repairs and blames the line whose repair scores best.
type ProblemCounter func(root *Node) int

// Parse reads a text in UTF-8, or in UTF-16 with a byte order mark. Its error is an *Error.
func Parse(data []byte, format Format, countProblems ProblemCounter) (Document, error) {
	if len(data) > MaxBytes {
		return Document{}, &Error{Message: fmt.Sprintf("the document is larger than the limit of %d MiB", MaxBytes>>20)}
	}
	data = text.Decode(data)
	if fault, ok := errors.AsType[*text.Error](text.Check(data)); ok {
		return Document{}, &Error{fault.Line, fault.Message}
	}
	body := bytes.TrimLeft(data, jsonSpace)
	switch {
	case len(body) == 0:
		return Document{}, nil
	case format == JSON:
		return parseJSON(data)
	case format == YAML && body[0] != '{', body[0] != '{' && body[0] != '[':
		return parseYAML(data, countProblems)
	}
	// JSON goes first even when YAML is named: the YAML library refuses some of
	// it, such as the escape \/.
	document, jsonErr := parseJSON(data)
	if jsonErr == nil {
		return document, nil
	}
	document, err := parseYAML(data, countProblems)
	if err != nil && format == Any {
		err = jsonErr
	}
	return document, err
}

// budget counts what a tree has used of the limits.
type budget struct {
	values, bytes int
}

func (b *budget) spend(line, depth, bytes int) error {
	b.values++
	b.bytes += bytes
	switch {
	case depth > maxDepth:
		return &Error{line, fmt.Sprintf("values are nested more than %d deep", maxDepth)}
	case b.values > maxValues:
		return &Error{line, fmt.Sprintf("the document holds more than %d values, counting each use of an alias", maxValues)}
	case b.bytes > MaxBytes:
		return &Error{line, fmt.Sprintf("the document holds more than %d MiB of text, counting each use of an alias", MaxBytes>>20)}
	}
	return nil
}

// LineOf finds the line of the member that the keys lead to, in any letter case.
// It is 0 if there is none.
func LineOf(data []byte, keys ...string) (line int) {
	document, _ := Parse(data, Any, func(*Node) int { return 0 }) // A text that does not parse has no root.
	node := document.Root
	for _, key := range keys {
		if node == nil {
			return 0
		}
		at := slices.IndexFunc(node.Members, func(member Member) bool { return strings.EqualFold(member.Key, key) })
		if at < 0 {
			return 0
		}
		line = node.Members[at].Line
		node = node.Members[at].Value
	}
	return line
}
