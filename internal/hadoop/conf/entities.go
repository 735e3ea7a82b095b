package conf

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/heddle/heddle/internal/base/lazy"
)

// maxEntityDepth ends a cycle of entities.
const maxEntityDepth = 16

var (
	// doctypePattern takes what may stand between the brackets to be comments, quoted text or anything but the end.
	doctypePattern     = lazy.Regexp(`(?s)^(?:[^<]|<\?.*?\?>|<!--.*?-->)*?(<!DOCTYPE(?:[^\[>"']|"[^"]*"|'[^']*')*\[((?:<!--.*?-->|"[^"]*"|'[^']*'|[^\]"'])*?)\]\s*>)`)
	declarationPattern = lazy.Regexp(`(?s)<!--.*?-->|<!ENTITY\s+([^\s%]+)\s+(SYSTEM\s+|PUBLIC\s+(?:"[^"]*"|'[^']*')\s+)?("[^"]*"|'[^']*')`)
	referencePattern   = lazy.Regexp(`(?s)<!--.*?-->|<!\[CDATA\[.*?\]\]>|&([^\s&;#<]+);`)
	characterPattern   = lazy.Regexp(`&#(x[[:xdigit:]]+|\d+);`)
	headerPattern      = lazy.Regexp(`^<\?xml\s[^>]*\?>`)
)

// entity is text that a document has given a name. An external one has the file that holds it.
type entity struct {
	text     []byte
	external bool
}

// expander replaces entities in a document's text. Go's parser could take their values,
// but not the elements that they may hold, such as a whole file of properties.
type expander struct {
	entities map[string]entity
	read     func(location string) ([]byte, error)
	out      []byte
	// steps counts references, since empty entities can multiply without making any text.
	steps int
}

// expandEntities returns the document with its entities in place of their declarations.
func expandEntities(document []byte, read func(location string) ([]byte, error)) ([]byte, error) {
	if !bytes.Contains(document, []byte("<!ENTITY")) {
		return document, nil
	}
	at := doctypePattern().FindSubmatchIndex(document)
	if at == nil {
		return document, nil
	}
	e := &expander{entities: declarations(document[at[4]:at[5]]), read: read}
	e.out = append(e.out, document[:at[2]]...)
	// Errors are then reported at the lines that the file has.
	e.out = append(e.out, bytes.Repeat([]byte("\n"), bytes.Count(document[at[2]:at[3]], []byte("\n")))...)
	err := e.expand(document[at[3]:], 0)
	return e.out, err
}

func declarations(subset []byte) map[string]entity {
	entities := map[string]entity{}
	for _, match := range declarationPattern().FindAllSubmatch(subset, -1) {
		name, quoted := string(match[1]), match[3]
		if _, declared := entities[name]; name != "" && !declared {
			entities[name] = entity{text: quoted[1 : len(quoted)-1], external: match[2] != nil}
		}
	}
	return entities
}

func (e *expander) expand(text []byte, depth int) error {
	for {
		e.steps++
		at := referencePattern().FindSubmatchIndex(text)
		switch {
		case len(e.out) > maxFileBytes || e.steps > maxFileBytes/64:
			return fmt.Errorf("its entities make it larger than %d bytes, or are used too often", maxFileBytes)
		case depth > maxEntityDepth:
			return errors.New("its entities are nested too deeply; do they name each other?")
		case at == nil:
			e.out = append(e.out, text...)
			return nil
		}
		e.out = append(e.out, text[:at[0]]...)
		if err := e.replace(text[at[0]:at[1]], depth); err != nil {
			return err
		}
		text = text[at[1]:]
	}
}

// replace leaves to the parser a comment, and any entity that the document has not declared.
func (e *expander) replace(reference []byte, depth int) error {
	found, ok := e.entities[string(reference[1:len(reference)-1])]
	if !ok {
		e.out = append(e.out, reference...)
		return nil
	}
	if !found.external {
		return e.expand(characterPattern().ReplaceAllFunc(found.text, markup), depth+1)
	}
	content, err := e.read(string(found.text))
	if err != nil {
		return fmt.Errorf("the entity %s: %w", reference, err)
	}
	return e.expand(headerPattern().ReplaceAll(content, nil), depth+1)
}

// markup resolves a character reference in a declaration if it stands for < or &, as XML
// demands. The others mean the same when the parser gets to them.
func markup(reference []byte) []byte {
	digits, base := reference[2:len(reference)-1], 10
	if digits[0] == 'x' {
		digits = digits[1:]
		base = 16
	}
	if code, _ := strconv.ParseUint(string(digits), base, 8); code == '<' || code == '&' {
		return []byte{byte(code)}
	}
	return reference
}
