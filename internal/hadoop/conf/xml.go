package conf

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/internal/base/text"
)

const (
	maxFileBytes = 16 << 20
	// maxFiles bounds one site file with its includes, and so ends an include cycle.
	maxFiles = 64
)

// element is any XML element. Hadoop lets configurations nest and include each other.
type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Text     string     `xml:",chardata"`
	Children []element  `xml:",any"`
}

// part returns the text of a child, or else of an attribute: Hadoop takes both forms.
func (e element) part(name string) string {
	value := ""
	for _, attr := range e.Attrs {
		if attr.Name.Local == name {
			value = attr.Value
		}
	}
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			value = cmp.Or(child.Text, value)
		}
	}
	return strings.TrimSpace(value)
}

// reader reads one site file and whatever it includes.
type reader struct {
	site  *Conf
	files int
}

func (r *reader) readFile(path string) error {
	r.files++
	if r.files > maxFiles {
		return fmt.Errorf("%s: more than %d files are included; do they include each other?", path, maxFiles)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("%s is larger than %d bytes", path, maxFileBytes)
	}
	root, err := parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if name := root.XMLName.Local; name != "configuration" && r.files == 1 {
		return fmt.Errorf("%s: the root element is <%s>; it must be <configuration>", path, name)
	}
	return r.apply(root, filepath.Dir(path))
}

func parse(data []byte) (element, error) {
	decoded := text.Decode(data)
	decoder := xml.NewDecoder(bytes.NewReader(decoded))
	decoder.CharsetReader = text.CharsetReader(data)
	var root element
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return root, errors.New("holds no <configuration> element")
	}
	if err != nil && (!utf8.Valid(decoded) || bytes.Contains(decoded, []byte{0})) {
		return root, fmt.Errorf("%w; the text is not UTF-8: save it as UTF-8", err)
	}
	return root, err
}

func (r *reader) apply(e element, dir string) error {
	switch e.XMLName.Local {
	case "property":
		r.site.set(e.part("name"), property{value: e.part("value"), final: strings.EqualFold(e.part("final"), "true")})
	case "include":
		return r.include(e, dir)
	case "configuration", "fallback":
		for _, child := range e.Children {
			if err := r.apply(child, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) include(e element, dir string) error {
	path := strings.TrimPrefix(e.part("href"), "file://")
	if strings.Contains(path, "://") {
		return fmt.Errorf("include %q: only local files can be included", path)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	err := r.readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		for _, child := range e.Children {
			if child.XMLName.Local == "fallback" {
				return r.apply(child, dir)
			}
		}
	}
	return err
}
