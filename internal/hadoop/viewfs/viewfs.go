// Package viewfs reads Hadoop's mount tables, which join folders of several file
// systems under one root, and says where a path leads. It contacts nothing.
package viewfs

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	// Scheme is that of a URL whose host names a mount table.
	Scheme = "viewfs"
	// KeyPrefix begins the key of every setting of every table.
	KeyPrefix = "fs.viewfs.mounttable."

	// maxChain bounds the tables that one path may lead through, and so ends a cycle.
	maxChain = 8
)

// Target is a path on some file system.
type Target struct{ Scheme, Authority, Path string }

func (t Target) String() string { return t.Scheme + "://" + t.Authority + t.Path }

// link is a mount point's target, or why there is none. A link that Heddle cannot follow
// fails only the paths under it.
type link struct {
	target Target
	err    error
}

func newLink(key, value string) link {
	u, err := url.Parse(value)
	if err != nil || u.Scheme == "" || u.Opaque != "" {
		return link{err: fmt.Errorf("%s is %q; it must be a URL such as hdfs://namenode:8020/folder", key, value)}
	}
	return link{target: Target{Scheme: u.Scheme, Authority: u.Host, Path: u.Path}}
}

func (l link) follow(rest string) (Target, error) {
	l.target.Path = path.Join("/", l.target.Path, rest)
	return l.target, l.err
}

// Table is one mount table.
type Table struct {
	name     string
	settings map[string]string
	// links are by mount point. The one at "/" takes what no other does.
	links    map[string]link
	patterns []pattern
	home     string
}

// Whole returns a table that shows one file system as it is.
func Whole(scheme, authority string) *Table {
	return &Table{links: map[string]link{"/": {target: Target{Scheme: scheme, Authority: authority}}}}
}

// Read returns the table that a URL's authority names. It reports false if the settings have none.
func Read(settings map[string]string, authority string) (*Table, bool) {
	name := cmp.Or(authority, settings[KeyPrefix+"default.name.key"], "default")
	t := &Table{name: name, settings: settings, links: map[string]link{}}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if entry, ok := strings.CutPrefix(key, KeyPrefix+name+"."); ok {
			t.add(key, entry, settings[key])
		}
	}
	return t, len(t.links)+len(t.patterns) > 0
}

func (t *Table) add(key, entry, value string) {
	kind, source, _ := strings.Cut(entry, ".")
	switch kind {
	case "link":
		t.links[path.Join("/", source)] = newLink(key, value)
	case "linkFallback", "linkMergeSlash":
		t.links["/"] = newLink(key, value)
	case "linkRegex":
		t.patterns = append(t.patterns, newPattern(key, source, value))
	case "linkMerge", "linkNfly":
		_, point, _ := strings.Cut(source, "/")
		t.links[path.Join("/", point)] = link{err: fmt.Errorf("%s joins several folders, and Heddle can use only one of them: name it by its own URL", key)}
	case "homedir":
		t.home = value
	}
}

// Home returns the folder that a user's relative paths start from.
func (t *Table) Home(user string) string { return path.Join("/", cmp.Or(t.home, "/user"), user) }

// Resolve returns where an absolute path leads. The error matches fs.ErrNotExist if nothing is mounted there.
func (t *Table) Resolve(name string) (Target, error) {
	target, err := t.resolveOnce(path.Join("/", name))
	for tables := 1; err == nil && target.Scheme == Scheme; tables++ {
		if tables == maxChain {
			return Target{}, fmt.Errorf("%s leads through more than %d mount tables; do they name each other?", name, maxChain)
		}
		next, _ := Read(t.settings, target.Authority)
		target, err = next.resolveOnce(target.Path)
	}
	return target, err
}

func (t *Table) resolveOnce(name string) (Target, error) {
	for _, p := range t.patterns {
		if l, rest, ok := p.match(name); ok {
			return l.follow(rest)
		}
	}
	point, ok := t.mountPointOf(name)
	if !ok {
		return Target{}, fmt.Errorf("%w: %s is under no mount point of viewfs://%s, which has %.300s",
			fs.ErrNotExist, name, t.name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(t.links)), ", "), "none"))
	}
	return t.links[point].follow(strings.TrimPrefix(name, point))
}

// mountPointOf returns the deepest one that holds a clean path.
func (t *Table) mountPointOf(name string) (string, bool) {
	for {
		_, ok := t.links[name]
		if ok || name == "/" {
			return name, ok
		}
		name = path.Dir(name)
	}
}

// Branches returns the names in a folder that are mount points or lead to some, in order.
// Such a folder exists even if no file system has it.
func (t *Table) Branches(dir string) []string {
	prefix := strings.TrimSuffix(path.Join("/", dir), "/") + "/"
	var names []string
	for point := range t.links {
		if rest, ok := strings.CutPrefix(point, prefix); ok && rest != "" {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Mounts returns where each mount point leads.
func (t *Table) Mounts() map[string]Target {
	mounts := map[string]Target{}
	for point := range t.links {
		if target, err := t.Resolve(point); err == nil {
			mounts[point] = target
		}
	}
	return mounts
}
