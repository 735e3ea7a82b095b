package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	native "github.com/colinmarc/hdfs/v2"
	nativeconf "github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/heddle/heddle/internal/hadoop/viewfs"
)

// namespace is all the paths of an FS. On a plain HDFS they lead to one volume.
type namespace struct {
	url      string
	settings Settings
	mounts   *viewfs.Table
	volumes  sync.Map // of *volume, by the addresses of its NameNodes
}

// volume is one HDFS: a NameNode, or those of a name service.
type volume struct {
	authority string
	options   native.ClientOptions
	// service is empty unless the settings fix the name that tokens are filed under.
	service string
	// byHostname is how DataNodes were last reached.
	byHostname atomic.Bool
}

func (v *volume) String() string { return strings.Join(v.options.Addresses, ",") }

// place is a path as its volume knows it.
type place struct {
	*volume
	path string
}

func (n *namespace) volumeAt(authority string) (*volume, error) {
	addresses, err := n.settings.nameNodes(authority)
	if err != nil {
		return nil, fmt.Errorf("hdfs://%s %w: %w", authority, ErrUnsupported, err)
	}
	v := &volume{authority: authority, options: native.ClientOptionsFromConf(nativeconf.HadoopConf(n.settings))}
	v.options.KerberosClient = nil // See dialNameNode.
	v.options.Addresses = addresses
	v.service = n.settings.fixedTokenService(authority, addresses)
	v.byHostname.Store(v.options.UseDatanodeHostname)
	known, _ := n.volumes.LoadOrStore(v.String(), v)
	return known.(*volume), nil
}

func (n *namespace) locate(name string) (place, error) {
	target, err := n.mounts.Resolve(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return place{}, err
	case err != nil:
		return place{}, fmt.Errorf("%s %w: %w", name, ErrUnsupported, err)
	case target.Scheme != scheme:
		return place{}, fmt.Errorf("%s %w: on this cluster it means %s, which is not on HDFS", name, ErrUnsupported, target)
	}
	v, err := n.volumeAt(target.Authority)
	return place{v, target.Path}, err
}

// locatePair is locate for a rename.
func (n *namespace) locatePair(from, to string) (source, target place, err error) {
	source, err = n.locate(from)
	if err == nil {
		target, err = n.locate(to)
	}
	if err == nil && source.volume != target.volume {
		err = fmt.Errorf("%w: %s and %s are mounted from different NameNodes", fs.ErrInvalid, from, to)
	}
	return source, target, err
}

// URL is the file system's own, with no path.
func (f *FS) URL() string { return f.url }

// Home returns the folder that the user's relative paths start from.
func (f *FS) Home() string { return f.mounts.Home(f.user) }

// Resolve returns where the mount table leads a path, which need not be on HDFS.
func (f *FS) Resolve(name string) (viewfs.Target, error) { return f.mounts.Resolve(name) }

// Check says why a path cannot be used, as far as the settings tell.
func (f *FS) Check(name string) error {
	_, err := f.locate(name)
	return err
}

// PathOf returns the path that this file system has for a URL. It reports false if it has none.
func (f *FS) PathOf(url string) (string, bool) {
	kind, rest, _ := strings.Cut(url, "://")
	authority, name, _ := strings.Cut(rest, "/")
	name = path.Join("/", name)
	ownKind, ownAuthority := splitAddress(f.url)
	if (kind == ownKind || kind == scheme) && authority == "" || kind == ownKind && authority == ownAuthority {
		return name, true
	}
	named, err := f.settings.nameNodes(authority)
	if kind != scheme || err != nil {
		return "", false
	}
	mounts := f.mounts.Mounts()
	for _, point := range slices.Backward(slices.Sorted(maps.Keys(mounts))) {
		candidate := path.Join(point, strings.TrimPrefix(name, mounts[point].Path))
		at, err := f.locate(candidate)
		if err == nil && at.path == name && slices.ContainsFunc(at.options.Addresses, func(own string) bool { return strings.EqualFold(own, named[0]) }) {
			return candidate, true
		}
	}
	return "", false
}

// spansMounts reports whether something in a folder is mounted from elsewhere.
func (f *FS) spansMounts(dir string) bool { return len(f.mounts.Branches(dir)) > 0 }

// withBranches adds a folder's mount points to what its own volume lists, if it is on one.
func (f *FS) withBranches(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	entries, err := f.readDir(ctx, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	branches := f.mounts.Branches(dir)
	entries = slices.DeleteFunc(entries, func(entry fs.FileInfo) bool { return slices.Contains(branches, entry.Name()) })
	for _, name := range branches {
		entries = append(entries, branch(name))
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// branch describes a folder that only the mount table has.
type branch string

func (b branch) Name() string     { return string(b) }
func (branch) Size() int64        { return 0 }
func (branch) Mode() fs.FileMode  { return fs.ModeDir | 0o555 }
func (branch) ModTime() time.Time { return time.Time{} }
func (branch) IsDir() bool        { return true }
func (branch) Sys() any           { return nil }
