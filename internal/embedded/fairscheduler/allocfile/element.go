package allocfile

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// element is an XML element, as much of it as Hadoop looks at.
type element struct {
	tag        string
	line       int
	attributes map[string]string
	children   []*element
	// hasContent says that more than comments is inside, if only a space.
	hasContent bool
	// first is the first piece of text, which is all that Hadoop reads as the
	// value. A comment does not end it; a CDATA section is a piece of its own.
	first    []byte
	firstEnd bool
	// stray is the first text that is not blank, and strayLine its line.
	stray     string
	strayLine int
}

func (e *element) addText(text []byte, isCDATA bool, line int) {
	if !e.firstEnd && (!isCDATA || e.first == nil) {
		e.first = append(e.first, text...)
	}
	e.firstEnd = e.firstEnd || isCDATA
	if words := trim(string(text)); words != "" && e.stray == "" {
		e.stray = words
		e.strayLine = line + linesBefore(text, words)
	}
}

func linesBefore(text []byte, words string) int {
	before, _, _ := bytes.Cut(text, []byte(words))
	return bytes.Count(before, []byte("\n"))
}

var (
	declaration = lazy.Regexp(`^version\s*=\s*("1\.0"|'1\.0')` +
		`(\s+encoding\s*=\s*("[^"]*"|'[^']*'))?(\s+standalone\s*=\s*("(yes|no)"|'(yes|no)'))?\s*$`)
	spacedAttributes = lazy.Regexp(`^[^"']*(("[^"]*"|'[^']*')[\s/>][^"']*)*$`)
)

// treeBuilder adds the checks of well-formedness that encoding/xml leaves out.
type treeBuilder struct {
	root *element
	open []*element
}

// readTree returns the document's root element. No entity is ever expanded but
// XML's own five, because a DOCTYPE is refused.
func (d *document) readTree() (*element, error) {
	var builder treeBuilder
	for {
		line, _ := d.InputPos()
		start := d.InputOffset()
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) {
			return builder.finish(line)
		}
		if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			return nil, problemf(syntax.Line, "bad XML: %s", clip(syntax.Msg))
		}
		if err != nil {
			return nil, problemf(line, "bad XML: %s", clip(err.Error()))
		}
		if err := builder.add(token, d.source[start:d.InputOffset()], start, line); err != nil {
			return nil, err
		}
	}
}

func (b *treeBuilder) add(token xml.Token, raw []byte, offset int64, line int) error {
	_, isEnd := token.(xml.EndElement)
	if _, isComment := token.(xml.Comment); !isEnd && !isComment && len(b.open) > 0 {
		b.top().hasContent = true
	}
	switch token := token.(type) {
	case xml.StartElement:
		return b.start(token, raw, line)
	case xml.EndElement:
		return b.end(qualified(token.Name), line)
	case xml.CharData:
		if len(b.open) > 0 {
			b.top().addText(token, bytes.HasPrefix(raw, []byte("<![CDATA[")), line)
		} else if text := trim(string(raw)); text != "" {
			return problemf(line+linesBefore(raw, text), "bad XML: text %q outside <allocations>", clip(text))
		}
	case xml.Directive:
		return problemf(line, "a DOCTYPE or other <!...> declaration is not allowed")
	case xml.ProcInst:
		if len(b.open) > 0 {
			b.top().firstEnd = true
		}
		if strings.EqualFold(token.Target, "xml") && (offset != 0 || token.Target != "xml" || !declaration().Match(token.Inst)) {
			return problemf(line, `bad XML: want <?xml version="1.0"?> at the very start of the file, or not at all`)
		}
	}
	return nil
}

func (b *treeBuilder) top() *element { return b.open[len(b.open)-1] }

func (b *treeBuilder) start(token xml.StartElement, raw []byte, line int) error {
	e := &element{tag: qualified(token.Name), line: line}
	if len(token.Attr) > 0 {
		e.attributes = map[string]string{}
	}
	for _, attribute := range token.Attr {
		name := qualified(attribute.Name)
		if _, repeated := e.attributes[name]; repeated {
			return problemf(line, "bad XML: <%s> repeats the attribute %s", clip(e.tag), clip(name))
		}
		e.attributes[name] = attribute.Value
	}
	switch {
	case len(token.Attr) > 1 && !spacedAttributes().Match(raw):
		return problemf(line, "bad XML: <%s> needs a space between its attributes", clip(e.tag))
	case len(b.open) == MaxDepth:
		return problemf(line, "elements are nested more than %d deep", MaxDepth)
	case len(b.open) > 0:
		b.top().children = append(b.top().children, e)
		b.top().firstEnd = true
	case b.root != nil:
		return problemf(line, "bad XML: <%s> comes after the end of <%s>", clip(e.tag), clip(b.root.tag))
	default:
		b.root = e
	}
	b.open = append(b.open, e)
	return nil
}

func (b *treeBuilder) end(tag string, line int) error {
	if len(b.open) == 0 {
		return problemf(line, "bad XML: </%s> closes nothing", clip(tag))
	}
	if top := b.top(); top.tag != tag {
		return problemf(line, "bad XML: </%s> where <%s> of line %d is still open", clip(tag), clip(top.tag), top.line)
	}
	b.open = b.open[:len(b.open)-1]
	return nil
}

func (b *treeBuilder) finish(line int) (*element, error) {
	if len(b.open) > 0 {
		return nil, problemf(b.top().line, "bad XML: <%s> is never closed", clip(b.top().tag))
	}
	if b.root == nil {
		return nil, problemf(line, "the file has no <allocations> element")
	}
	return b.root, nil
}

func qualified(name xml.Name) string {
	if name.Space == "" {
		return name.Local
	}
	return name.Space + ":" + name.Local
}
