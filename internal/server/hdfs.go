package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/server/service"
)

// connectHDFS decides what HDFS is used for. If --hdfs names one, the server must be
// able to make its root folder there. Otherwise tasks may read sources from the
// cluster's default file system, and the server tries to write there only if the admin
// has given --hadoop-conf-dir or --hdfs-root.
func (s *server) connectHDFS(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	address := s.config.HDFS
	if address == "" && s.cluster.embedded == nil {
		address = s.defaultFileSystem(ctx)
	}
	if !strings.HasPrefix(address, "hdfs://") {
		return nil
	}
	config := &s.cluster.service
	config.Master.HDFS = address
	files, err := s.openHDFS(ctx, address)
	config.Places.HDFS = files
	config.Places.HDFSURL = address
	if s.config.HDFS == "" && s.config.HadoopConfDir == "" && s.config.HDFSRoot == configs.Default().HDFSRoot {
		return nil
	}
	if err == nil {
		err = files.MkdirAll(ctx, s.config.HDFSRoot, 0o755)
	}
	switch {
	case err == nil:
		config.Master.HDFSRoot = s.config.HDFSRoot
		config.Places.HDFSRoot = s.config.HDFSRoot
		config.Files = service.NewHDFS(files, address, s.config.HDFSRoot, s.blobs, s.log)
		config.Files.Open = s.config.Master.Compat
	case s.config.HDFS != "":
		return fmt.Errorf("use %s on %s, as --hdfs-root and --hdfs say: %w", s.config.HDFSRoot, address, err)
	default:
		s.log.WithError(err).Warnf("Cannot use %s on %s, so frameworks get no folder there; see --hdfs-root", s.config.HDFSRoot, address)
	}
	return nil
}

// defaultFileSystem is empty if neither the local settings nor the ResourceManager tell.
func (s *server) defaultFileSystem(ctx context.Context) string {
	const key = "fs.defaultFS"
	if s.config.HadoopConfDir != "" {
		if site, err := conf.Load(s.config.HadoopConfDir); err == nil && site.Get(key) != "" {
			return site.Get(key)
		}
	}
	address, _ := s.cluster.yarn.Conf(ctx, key)
	return address
}
