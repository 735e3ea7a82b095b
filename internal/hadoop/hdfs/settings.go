package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	nativeconf "github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/viewfs"
)

const (
	// DefaultKey is the setting that names the default file system.
	DefaultKey = "fs.defaultFS"
	// LocalFileSystem is Hadoop's own default: each machine's disk.
	LocalFileSystem = "file:///"

	scheme       = "hdfs"
	defaultPort  = "8020"
	servicesKey  = "dfs.nameservices"
	nameNodesKey = "dfs.ha.namenodes."
	addressKey   = "dfs.namenode.rpc-address."
	useIPKey     = "hadoop.security.token.service.use_ip"
	// overloadKey names the class behind hdfs:// URLs, which may be one that follows mount tables.
	overloadKey = "fs.hdfs.impl"
)

// Settings are Hadoop's, by key.
type Settings map[string]string

var clientKeys = []string{
	DefaultKey, servicesKey, overloadKey, useIPKey, principalKey,
	"dfs.client.use.datanode.hostname", "dfs.data.transfer.protection", "dfs.encrypt.data.transfer",
}

// ForClients returns only the settings that this package reads. None is a secret.
func (s Settings) ForClients() Settings {
	kept := maps.Clone(s)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return !slices.Contains(clientKeys, key) && !strings.HasPrefix(key, viewfs.KeyPrefix) &&
			!strings.HasPrefix(key, nameNodesKey) && !strings.HasPrefix(key, addressKey)
	})
	return kept
}

// Over returns both sets of settings, with those of s first. A mount table is taken whole
// from one or the other, and the name services of both are known.
func (s Settings) Over(others Settings) Settings {
	tables := map[string]bool{}
	for key := range s {
		tables[tableOf(key)] = true
	}
	all := Settings{}
	for key, value := range others {
		if table := tableOf(key); table == "" || !tables[table] {
			all[key] = value
		}
	}
	maps.Copy(all, s)
	if s[servicesKey] != "" && others[servicesKey] != "" && s[servicesKey] != others[servicesKey] {
		all[servicesKey] = s[servicesKey] + "," + others[servicesKey]
	}
	return all
}

// tableOf returns the mount table that a key is a link of, or "".
func tableOf(key string) string {
	rest, isTable := strings.CutPrefix(key, viewfs.KeyPrefix)
	table, _, isLink := strings.Cut(rest, ".link")
	if !isTable || !isLink {
		return ""
	}
	return table
}

// FitContainers reports whether the settings leave room for the rest of a container's, which
// share the 128 KiB of one variable. That is some 400 mount points.
func (s Settings) FitContainers() bool {
	const maxBytes, quoting = 48 << 10, len(`"":"",`)
	size := 0
	for key, value := range s {
		size += len(key) + len(value) + quoting
	}
	return size <= maxBytes
}

// WithoutMountTables returns the settings less those that can be many.
func (s Settings) WithoutMountTables() Settings {
	kept := maps.Clone(s)
	maps.DeleteFunc(kept, func(key, _ string) bool { return tableOf(key) != "" })
	return kept
}

// HasNameService reports whether the settings define one.
func (s Settings) HasNameService(name string) bool {
	return len(nativeconf.HadoopConf(s).NamenodesForNameservice(name)) > 0
}

// settings joins this machine's to the server's. A path must mean what it does to the server,
// which made the job's folders. How to reach a NameNode is better known here, and is kept up to date.
func (c Config) settings() (Settings, error) {
	own, err := loadConf(c.ConfDir)
	if err != nil && c.Settings == nil {
		return nil, err
	}
	paths := maps.Clone(c.Settings)
	maps.DeleteFunc(paths, func(key, _ string) bool { return !strings.HasPrefix(key, "fs.") })
	return paths.Over(own.Over(c.Settings)), nil
}

func loadConf(dir string) (Settings, error) {
	source := cmp.Or(dir, os.Getenv(conf.DirVariable))
	if source == "" {
		return nil, nil
	}
	site, err := conf.Load(source)
	// YARN sets the variable in every container, whether or not the folder exists.
	if dir == "" && errors.Is(err, conf.ErrNoFiles) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return site.All(), nil
}

// splitAddress returns the scheme and the authority, which may list several NameNodes.
func splitAddress(address string) (kind, authority string) {
	kind = scheme
	var hosts []string
	for part := range strings.SplitSeq(address, ",") {
		part = strings.TrimSpace(part)
		if before, after, ok := strings.Cut(part, ":/"); ok {
			kind = strings.ToLower(before)
			part = strings.TrimPrefix("/"+after, "//")
		}
		host, _, _ := strings.Cut(part, "/")
		hosts = append(hosts, host)
	}
	return kind, strings.Join(hosts, ",")
}

// Serves reports whether an [FS] can stand for the file system at an address.
func Serves(address string) bool {
	kind, _ := splitAddress(address)
	return address != "" && (kind == scheme || kind == viewfs.Scheme)
}

// IsLocal reports whether the file system at an address is each machine's own disk.
func IsLocal(address string) bool { return strings.HasPrefix(address, "file:") }

// mountTable returns the paths of the file system at an address, and its address in full.
func (s Settings) mountTable(address string) (*viewfs.Table, string, error) {
	defaultKind, defaultAuthority := splitAddress(cmp.Or(s[DefaultKey], LocalFileSystem))
	kind, authority := splitAddress(address)
	// hdfs:///PATH also serves where a mount table is the default.
	if address == "" || authority == "" && (kind == defaultKind || kind == scheme && defaultKind == viewfs.Scheme) {
		kind = defaultKind
		authority = defaultAuthority
	}
	full := kind + "://" + authority
	switch {
	case kind == viewfs.Scheme:
		table, ok := viewfs.Read(s, authority)
		if !ok {
			return nil, "", fmt.Errorf("%s %w: Hadoop's settings have no mount table of that name (%s*); give the server those that do, with --hadoop-conf-dir", full, ErrUnsupported, viewfs.KeyPrefix)
		}
		return table, full, nil
	case kind != scheme:
		return viewfs.Whole(kind, authority), full, nil
	case authority == "":
		return nil, "", fmt.Errorf("%q %w: the server has no default HDFS, so name the NameNode, as in hdfs://namenode:8020/path", address, ErrUnsupported)
	case s.overloadsHDFS():
		host, _, _ := strings.Cut(authority, ":")
		if table, ok := viewfs.Read(s, host); ok {
			return table, full, nil
		}
	}
	if _, err := s.nameNodes(authority); err != nil {
		return nil, "", fmt.Errorf("HDFS address %q %w: %w", address, ErrUnsupported, err)
	}
	return viewfs.Whole(kind, authority), full, nil
}

// overloadsHDFS reports whether the host of an hdfs:// URL may name a mount table.
func (s Settings) overloadsHDFS() bool {
	return strings.HasSuffix(s[overloadKey], ".ViewFileSystemOverloadScheme") || strings.HasSuffix(s[overloadKey], ".ViewDistributedFileSystem")
}

func (s Settings) nameNodes(authority string) ([]string, error) {
	var all []string
	for part := range strings.SplitSeq(authority, ",") {
		u, err := url.Parse(scheme + "://" + part)
		if err != nil || u.Hostname() == "" {
			return nil, errors.New("name the NameNode, as in hdfs://namenode:8020 or hdfs://nameservice")
		}
		service := nativeconf.HadoopConf(s).NamenodesForNameservice(u.Host)
		if len(service) == 0 && u.Port() == defaultPort {
			service = nativeconf.HadoopConf(s).NamenodesForNameservice(u.Hostname())
		}
		if len(service) == 0 {
			service = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))}
		}
		all = append(all, service...)
	}
	return all, nil
}
