package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/server/publiccache"
	"github.com/heddle/heddle/internal/server/service"
)

// fileSystems is what the server knows of Hadoop's.
type fileSystems struct {
	// settings are the server's own. ofCluster are the ResourceManager's, or nil if it does not show them.
	settings, ofCluster hdfs.Settings
	info                client.FileSystemInfo
}

// connectHDFS decides what HDFS is used for. If --hdfs names one, the server must be
// able to make its root folder there. Otherwise tasks may read sources from the
// cluster's default file system, and the server tries to write there only if the admin
// has given --hadoop-conf-dir or --hdfs-root.
func (s *server) connectHDFS(ctx context.Context) error {
	s.readFileSystems(ctx)
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	config, address := &s.cluster.service, s.cluster.files.settings[hdfs.DefaultKey]
	if !hdfs.Serves(address) {
		return nil
	}
	config.Master.HDFS = address
	files, err := s.openFileSystem(address)
	config.Places.HDFS = files
	if err == nil && s.proxy != nil {
		s.issueTokensOf(ctx, files)
	}
	if !s.config.WantsHDFSRoot() {
		return nil
	}
	if err == nil {
		err = files.MkdirAll(ctx, s.config.HDFSRoot, 0o755)
	}
	switch {
	case err == nil:
		s.useHDFSRoot(ctx, files)
	case s.config.HDFS != "":
		return fmt.Errorf("use %s on %s, as --hdfs-root and --hdfs say: %w", s.config.HDFSRoot, address, err)
	default:
		s.warnOfFileSystem(fmt.Errorf("jobs get no folder on HDFS, since --hdfs-root, %s on %s, cannot be used: %w", s.config.HDFSRoot, address, err))
	}
	return nil
}

func (s *server) useHDFSRoot(ctx context.Context, files *hdfs.FS) {
	config, known := &s.cluster.service, &s.cluster.files
	config.Master.HDFSRoot = s.config.HDFSRoot
	config.Places.HDFSRoot = s.config.HDFSRoot
	config.Files = service.NewHDFS(files, s.config.HDFSRoot, s.blobs, s.log)
	config.Files.Open = s.config.Master.Compat
	config.Files.ClusterSettings = known.ofCluster
	url, err := files.PublicURL(ctx, s.config.HDFSRoot, known.ofCluster)
	if err != nil {
		known.info.BinariesProblem = err.Error()
		return
	}
	known.info.Binaries = url
}

// readFileSystems learns what paths mean on the cluster, for the server and for its containers.
// If neither the local settings nor the ResourceManager tell, each node goes by its own.
func (s *server) readFileSystems(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	known := &s.cluster.files
	if s.cluster.embedded == nil {
		all, _ := s.cluster.yarn.Settings(ctx) // Admins may have closed that page.
		known.ofCluster = hdfs.Settings(all).ForClients()
	}
	settings, err := hdfs.Discover(ctx, s.hdfsConfig("", known.ofCluster))
	if err != nil && !errors.Is(err, conf.ErrNoFiles) {
		s.warnOfFileSystem(err)
	}
	if s.cluster.embedded != nil || s.config.HDFS != "" {
		settings[hdfs.DefaultKey] = cmp.Or(s.config.HDFS, hdfs.LocalFileSystem)
	}
	known.settings = settings
	if !settings.FitContainers() {
		s.log.Info("The mount tables are too large to pass on, so each node must have them in its own settings")
		settings = settings.WithoutMountTables()
	}
	s.cluster.service.Master.FileSystems = settings
}

func (s *server) warnOfFileSystem(err error) {
	s.log.WithError(err).Warn("Cannot make full use of the cluster's file system")
	s.cluster.files.info.Problem = cmp.Or(s.cluster.files.info.Problem, err.Error())
}

func (s *server) hdfsConfig(address string, settings hdfs.Settings) hdfs.Config {
	config := hdfs.Config{Address: address, ConfDir: s.config.HadoopConfDir, Settings: settings}
	if s.proxy != nil {
		config.Login = s.proxy.Login
	}
	return config
}

// openFileSystem takes an hdfs:// or viewfs:// URL. One with no host means the default file system.
func (s *server) openFileSystem(address string) (*hdfs.FS, error) {
	if s.proxy != nil && s.config.HadoopConfDir == "" {
		return nil, errors.New("HDFS under Kerberos needs Hadoop's settings: give --hadoop-conf-dir")
	}
	return hdfs.New(s.hdfsConfig(address, s.cluster.files.settings))
}

func (s *server) describeFileSystem() *client.FileSystemInfo {
	config, info := s.cluster.service, s.cluster.files.info
	info.Default = s.cluster.files.settings[hdfs.DefaultKey]
	if info.Binaries == "" && publiccache.URL(config.Master.Hadoop, cmp.Or(config.BinaryURL, config.URL), config.Binary.SHA256) != "" {
		info.Binaries = "the server"
	}
	return &info
}
