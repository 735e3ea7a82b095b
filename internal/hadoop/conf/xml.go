package conf

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/text"
)

// element is any XML element. Hadoop lets configurations nest and include each other.
type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Text     string     `xml:",chardata"`
	Children []element  `xml:",any"`
}

// part returns the text of a child, or else of an attribute: Hadoop takes both forms.
// A child with no text at all counts as absent.
func (e element) part(name string) (value string, found bool) {
	for _, attr := range e.Attrs {
		if attr.Name.Local == name {
			value = attr.Value
			found = true
		}
	}
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			value = cmp.Or(child.Text, value)
		}
	}
	return value, found || value != ""
}

// reader reads one site file and whatever it includes.
type reader struct {
	site *Conf
	// dir is the folder of Hadoop's settings.
	dir   string
	files int
}

func (r *reader) readFile(location string) error {
	data, err := r.fetch(location)
	if err != nil {
		return err
	}
	return r.read(data, location)
}

func (r *reader) read(data []byte, location string) error {
	isFirst := r.files <= 1
	root, err := r.parse(data, location)
	if err != nil {
		return fmt.Errorf("%s: %w", location, err)
	}
	if name := root.XMLName.Local; name != "configuration" && isFirst {
		return fmt.Errorf("%s: the root element is <%s>; it must be <configuration>", location, name)
	}
	return r.apply(root, location)
}

// version11 is refused by Go's parser, though it differs in nothing that settings use.
var version11 = lazy.Regexp(`^(<\?xml\s+version\s*=\s*["'])1\.1`)

func (r *reader) parse(data []byte, location string) (root element, err error) {
	decoded := version11().ReplaceAll(text.Decode(data), []byte("${1}1.0"))
	expanded, err := expandEntities(decoded, func(name string) ([]byte, error) {
		file, err := r.locate(name, location)
		if err != nil {
			return nil, err
		}
		content, err := r.fetch(file)
		return text.Decode(content), err
	})
	if err != nil {
		return root, err
	}
	decoder := xml.NewDecoder(bytes.NewReader(expanded))
	decoder.CharsetReader = text.CharsetReader(data)
	err = decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return root, errors.New("holds no <configuration> element")
	}
	if err != nil && (!utf8.Valid(decoded) || bytes.Contains(decoded, []byte{0})) {
		return root, fmt.Errorf("%w; the text is not UTF-8: save it as UTF-8", err)
	}
	return root, err
}

// apply takes properties from any depth, as Hadoop does.
func (r *reader) apply(e element, from string) error {
	switch e.XMLName.Local {
	case "property":
		name, _ := e.part("name")
		value, hasValue := e.part("value")
		final, _ := e.part("final")
		r.site.set(strings.TrimSpace(name), property{value: value, hasValue: hasValue, final: final == "true"})
	case "include":
		return r.include(e, from)
	}
	for _, child := range e.Children {
		if err := r.apply(child, from); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) include(e element, from string) error {
	name, named := e.part("href")
	if !named {
		return nil
	}
	var data []byte
	location, err := r.locate(name, from)
	if err == nil {
		data, err = r.fetch(location)
	}
	if err == nil {
		return r.read(data, location)
	}
	for _, child := range e.Children {
		if child.XMLName.Local == "fallback" && errors.Is(err, errAbsent) {
			return r.apply(child, from)
		}
	}
	return err
}
