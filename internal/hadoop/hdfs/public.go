package hdfs

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/hadoop/viewfs"
)

// ErrNotPublic marks a path that YARN would not take into a node's public cache.
var ErrNotPublic = errors.New("nodes cannot share what is there")

// PublicURL returns the URL by which NodeManagers fetch a file, or those in a folder, for all
// their users. They have only their own settings, of which the ResourceManager's are taken to be
// a copy; those are nil if they are unknown.
func (f *FS) PublicURL(ctx context.Context, name string, cluster Settings) (string, error) {
	at, err := f.locate(name)
	if err != nil {
		return "", err
	}
	host := at.authority
	if len(at.options.Addresses) == 1 {
		host = at.options.Addresses[0]
	} else if strings.Contains(host, ",") || cluster != nil && !cluster.HasNameService(host) {
		return "", fmt.Errorf("%w: the cluster's own settings have no name service %s", ErrNotPublic, host)
	}
	url := scheme + "://" + host + at.path
	table, _, _ := strings.Cut(host, ":")
	if _, shadowed := viewfs.Read(f.settings, table); shadowed && f.settings.overloadsHDFS() {
		url = f.url + name
	}
	return url, f.doOn(ctx, at.volume, func(s *session) error { return checkPublic(s.client, at.path) })
}

// checkPublic goes by the modes alone, as a node does.
func checkPublic(client *native.Client, name string) error {
	for ; ; name = path.Dir(name) {
		info, err := client.Stat(name)
		if err != nil {
			return err
		}
		status, _ := info.Sys().(*native.FileStatus)
		switch mode := info.Mode().Perm(); {
		case isEncrypted(status):
			return fmt.Errorf("%w: %s is in an encryption zone", ErrNotPublic, name)
		case info.IsDir() && mode&0o001 == 0, !info.IsDir() && mode&0o004 == 0:
			return fmt.Errorf("%w: %s has mode %o, which keeps other users out", ErrNotPublic, name, mode)
		case name == "/":
			return nil
		}
	}
}

// isEncrypted is true of all that is in an encryption zone. Only a file has a key, so a folder
// shows it by a flag, which came with Hadoop 3.
func isEncrypted(status *native.FileStatus) bool {
	const hasCrypt = 0x02
	return status.GetFileEncryptionInfo() != nil || status.GetFlags()&hasCrypt != 0
}
