package syntax

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/heddle/heddle/internal/base/lazy"
)

func parseYAML(text []byte, countProblems ProblemCounter) (Document, error) {
	if len(text) > maxYAMLBytes {
		return Document{}, &Error{Message: fmt.Sprintf("the document is larger than YAML's limit of %d MiB; JSON may have %d MiB", maxYAMLBytes>>20, MaxBytes>>20)}
	}
	var converter yamlConverter
	document, err := converter.document(text)
	if fault, ok := errors.AsType[yamlFault](err); ok {
		return Document{}, explainYAML(text, fault, countProblems)
	}
	if document.Root != nil {
		document.Misindented = findEmptiedKey(converter.lines, document.Root, countProblems)
	}
	return document, err
}

var versionDirective = lazy.Regexp(`\A((?:\s*#.*\n)*\s*%YAML +)1\.2`)

func newYAMLDecoder(text []byte) *yaml.Decoder {
	// The library refuses the directive of the version that it implements.
	return yaml.NewDecoder(bytes.NewReader(versionDirective().ReplaceAll(text, []byte("${1}1.1"))))
}

// yamlConverter copies the library's tree, expanding aliases and merge keys.
type yamlConverter struct {
	budget
	lines []string
	// open holds the values that are being copied, outermost first.
	open []*yaml.Node
}

// document's error is a yamlFault or an *Error.
func (c *yamlConverter) document(text []byte) (Document, error) {
	c.lines = splitLines(text)
	decoder := newYAMLDecoder(text)
	var document Document
	for {
		var parsed yaml.Node
		if err := decoder.Decode(&parsed); errors.Is(err, io.EOF) {
			return document, nil
		} else if err != nil {
			return Document{}, libraryFault(err)
		}
		root, err := c.value(parsed.Content[0], 1)
		switch {
		case err != nil:
			return Document{}, err
		case root.IsBlank():
		case document.Root != nil:
			return Document{}, &Error{root.Line, "a second YAML document starts here; put each in a file of its own"}
		default:
			document.Root = root
		}
	}
}

func (c *yamlConverter) value(from *yaml.Node, depth int) (*Node, error) {
	if from.Kind == yaml.AliasNode && slices.Contains(c.open, from.Alias) {
		const message = "values are nested more than %d deep, since *%.80s is inside the value that it names; check its indentation"
		return nil, &Error{from.Line, fmt.Sprintf(message, maxDepth, from.Value)}
	}
	from = cmp.Or(from.Alias, from) // An alias stands for the value that it names.
	c.open = append(c.open, from)
	defer func() { c.open = c.open[:depth-1] }()
	if err := c.spend(from.Line, depth, len(from.Value)); err != nil {
		return nil, err
	}
	switch from.Kind {
	case yaml.MappingNode:
		return c.mapping(from, depth)
	case yaml.SequenceNode:
		return c.list(from, depth)
	}
	node, err := scalar(from)
	if err == nil && from.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && from.Value != "" {
		node.BlockLines = blockLines(c.lines[min(from.Line, len(c.lines)):])
	}
	return node, err
}

// blockLines cuts lines before the first that is indented less than the first is.
func blockLines(lines []string) []string {
	margin := -1
	for i, line := range lines {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		switch {
		case indent == len(line):
		case margin < 0:
			margin = indent
		case indent < margin:
			return lines[:i]
		}
	}
	return lines
}

func (c *yamlConverter) list(from *yaml.Node, depth int) (*Node, error) {
	list := &Node{Kind: List, Line: from.Line}
	for _, entry := range from.Content {
		item, err := c.value(entry, depth+1)
		if err != nil {
			return nil, err
		}
		if err := c.checkNotFolded(item); err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	return list, nil
}

const foldedItemProblem = "this list item is indented more than the one above, and would be read as part of it"

// checkNotFolded refuses "- a" above a deeper "- b". YAML reads them as the one
// item "a - b", which nobody means.
func (c *yamlConverter) checkNotFolded(item *Node) error {
	if !item.Plain || !strings.Contains(item.Text, " - ") && !strings.Contains(item.Text, "\n- ") {
		return nil
	}
	if item.Line >= len(c.lines) || strings.Contains(c.lines[item.Line-1], item.Text) {
		return nil
	}
	for i, line := range c.lines[item.Line:] {
		text := strings.TrimSpace(line)
		if strings.HasPrefix(text, "- ") {
			return yamlFault{item.Line + i + 1, foldedItemProblem}
		}
		if text != "" {
			break
		}
	}
	return nil
}

func scalar(from *yaml.Node) (*Node, error) {
	node := &Node{Kind: String, Text: from.Value, Line: from.Line, Plain: from.Style == 0}
	switch tag := from.ShortTag(); {
	case tag == "!!null":
		node.Kind = Null
	case tag == "!!bool":
		node.Kind = Bool
	case tag == "!!int" || tag == "!!float":
		node.Kind = Number
	case !strings.HasPrefix(tag, "!!"):
		// Dropping the tag would silently turn `!secret x` into "x".
		return nil, &Error{from.Line, fmt.Sprintf(`the YAML tag %.80q has no meaning here; put quotes around a value that starts with "!"`, tag)}
	}
	return node, nil
}

func (c *yamlConverter) mapping(from *yaml.Node, depth int) (*Node, error) {
	node := &Node{Kind: Map, Line: from.Line}
	if from.Style&yaml.TaggedStyle != 0 {
		node.Tag = from.Tag
	}
	var merged []*Node
	for i := 0; i+1 < len(from.Content); i += 2 {
		key, err := c.value(from.Content[i], depth+1)
		if err != nil {
			return nil, err
		}
		value, err := c.value(from.Content[i+1], depth+1)
		switch isMerge := key.Plain && key.Text == "<<"; {
		case err != nil:
			return nil, err
		case isMerge && value.Kind == List:
			merged = append(merged, value.Items...)
		case isMerge:
			merged = append(merged, value)
		case from.ShortTag() == "!!set":
			node.Items = append(node.Items, key)
		case key.Kind == List || key.Kind == Map:
			return nil, &Error{key.Line, `a key must be text; put quotes around a value that starts with "{" or "["`}
		default:
			node.Members = append(node.Members, Member{key.Text, key.Line, value})
		}
	}
	if from.ShortTag() == "!!set" {
		node.Kind = List
		node.Tag = ""
	}
	return node, merge(node, merged)
}

// merge adds the members that the node lacks. Earlier sources win.
func merge(node *Node, sources []*Node) error {
	if len(sources) == 0 {
		return nil
	}
	taken := map[string]bool{}
	var inherited []Member
	previous := node
	for _, source := range sources {
		if source.Kind != Map {
			return &Error{source.Line, fmt.Sprintf("<< merges objects, but this is %s", source)}
		}
		for _, member := range previous.Members {
			taken[member.Key] = true
		}
		for _, member := range source.Members {
			if !taken[member.Key] {
				inherited = append(inherited, member)
			}
		}
		previous = source
	}
	node.Members = append(inherited, node.Members...)
	return nil
}
