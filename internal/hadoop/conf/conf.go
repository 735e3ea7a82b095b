// Package conf reads the XML files of a HADOOP_CONF_DIR, and works out
// from Hadoop's settings where the ResourceManagers listen.
package conf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// DirVariable is the environment variable that names Hadoop's settings folder.
const DirVariable = "HADOOP_CONF_DIR"

const (
	// maxSubstitutions is Hadoop's own bound, which also ends a cycle.
	maxSubstitutions = 20
	maxValueBytes    = 1 << 20
)

// siteFiles are read in this order, so that a later one overrides.
var siteFiles = []string{"core-site.xml", "hdfs-site.xml", "yarn-site.xml", "resource-types.xml"}

// ErrNoFiles means that a folder is missing or holds no site file.
var ErrNoFiles = errors.New("holds none of " + strings.Join(siteFiles, ", "))

// Conf holds the settings of the site files. It knows none of Hadoop's defaults.
type Conf struct {
	properties map[string]property
}

type property struct {
	value string
	// A property without a value overrides nothing, but may make what came before final.
	hasValue, final bool
}

// Load reads the site files in dir. Any of them may be missing, but not all.
func Load(dir string) (*Conf, error) {
	site := &Conf{properties: map[string]property{}}
	found := false
	for _, name := range siteFiles {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		found = true
		if err := (&reader{site: site, dir: dir}).readFile(path); err != nil {
			return nil, fmt.Errorf("read Hadoop's settings: %w", err)
		}
	}
	if !found {
		return nil, fmt.Errorf("read Hadoop's settings: %s %w", dir, ErrNoFiles)
	}
	return site, nil
}

// Read reads one file, which errors call by the given name.
func Read(file io.Reader, name string) (*Conf, error) {
	data, err := readAll(file, name)
	if err != nil {
		return nil, err
	}
	site := &Conf{properties: map[string]property{}}
	return site, (&reader{site: site, files: 1}).read(data, name)
}

// Get returns a setting, trimmed and with its variables expanded, or "" if it is not set.
func (c *Conf) Get(key string) string {
	return strings.TrimSpace(c.expand(c.properties[key].value))
}

// All returns every setting as Get would.
func (c *Conf) All() map[string]string {
	all := make(map[string]string, len(c.properties))
	for key, p := range c.properties {
		if p.hasValue {
			all[key] = c.Get(key)
		}
	}
	return all
}

// Lookup is Get in the form that the address rules take.
func (c *Conf) Lookup(key string) (string, error) { return c.Get(key), nil }

// renamed maps keys that older site files have to those that Hadoop now reads them as.
var renamed = map[string]string{
	"fs.default.name":             "fs.defaultFS",
	"dfs.federation.nameservices": "dfs.nameservices",
}

func (c *Conf) set(key string, p property) {
	key = cmp.Or(renamed[key], key)
	earlier := c.properties[key]
	if key == "" || earlier.final {
		return
	}
	if !p.hasValue {
		p.value = earlier.value
		p.hasValue = earlier.hasValue
	}
	c.properties[key] = p
}

var variablePattern = lazy.Regexp(`\$\{([^}$ ]+)\}`)

// expand replaces the innermost variable first and, as Hadoop does, stops at
// one that is not defined.
func (c *Conf) expand(value string) string {
	for range maxSubstitutions {
		at := variablePattern().FindStringSubmatchIndex(value)
		if at == nil {
			break
		}
		replacement, ok := c.variable(value[at[2]:at[3]])
		if !ok || len(value)+len(replacement) > maxValueBytes {
			break
		}
		value = value[:at[0]] + replacement + value[at[1]:]
	}
	return value
}

func (c *Conf) variable(name string) (string, bool) {
	if expression, ok := strings.CutPrefix(name, "env."); ok {
		return environmentVariable(expression)
	}
	if p := c.properties[cmp.Or(renamed[name], name)]; p.hasValue {
		return strings.TrimSpace(p.value), true
	}
	if name != "user.name" && name != "user.home" {
		return "", false
	}
	current, err := user.Current()
	if err != nil {
		return "", false
	}
	if name == "user.home" {
		return current.HomeDir, true
	}
	return current.Username, true
}

// environmentVariable understands NAME, NAME-default and NAME:-default as a shell does.
func environmentVariable(expression string) (string, bool) {
	name, fallback, hasFallback := strings.Cut(expression, "-")
	name, emptyIsUnset := strings.CutSuffix(name, ":")
	value, set := os.LookupEnv(name)
	if hasFallback && (!set || emptyIsUnset && value == "") {
		return fallback, true
	}
	return value, set
}
