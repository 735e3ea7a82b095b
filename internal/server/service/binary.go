package service

import (
	"cmp"
	"context"
	"strings"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/publiccache"
	"github.com/heddle/heddle/yarn"
)

// publicBinary returns the file that nodes put in their public cache: the copy on HDFS if they
// can use that, and else this server's. It is nil if there is neither.
func (c *controller) publicBinary(ctx context.Context) *protocol.PublicFile {
	binary := c.config.Binary
	if c.config.InProcess {
		return nil
	}
	if c.config.Files != nil {
		file, err := c.config.Files.PutBinary(ctx, binary.SHA256)
		wasRefused := c.config.Files.refusesBinary.Swap(err != nil)
		if err == nil {
			return &file
		}
		if !wasRefused && ctx.Err() == nil {
			c.log.WithError(err).Warn("Nodes will fetch Heddle's binary from the servers or the ApplicationMasters, and not from HDFS")
		}
	}
	url := publiccache.URL(c.config.Master.Hadoop, c.urlForNodes(), binary.SHA256)
	if url == "" {
		return nil
	}
	return &protocol.PublicFile{URL: url, Size: binary.Size}
}

// provideBinary says where an AM's binary comes from. That is fixed at submission and is needed
// whenever the AM restarts, when this server may be long gone. YARN would fail the attempt if it
// could not fetch a file, so it is given none of a server's unless the command cannot do the fetching.
func (c *controller) provideBinary(launch *yarn.LaunchContext, master protocol.MasterConfig) {
	binary := c.config.Binary
	fetching := protocol.FetchingMasterCommand(binary.SHA256, binary.Size, c.binaryServers(master.Service.URLs))
	launch.Command = cmp.Or(fetching, launch.Command)
	switch public := master.PublicBinary; {
	case public != nil && public.IsOnHDFS():
		launch.Files = map[string]yarn.LocalFile{protocol.BinaryName: {URL: public.URL, Size: public.Size, ModifiedMillis: public.ModifiedMillis, Public: true}}
	case fetching == "":
		launch.Files = map[string]yarn.LocalFile{protocol.BinaryName: {URL: c.urlForNodes() + protocol.BinaryPath(binary.SHA256), Size: binary.Size}}
	}
}

// urlForNodes is this server as nodes that fetch the binary from it know it.
func (s *Service) urlForNodes() string {
	return strings.TrimRight(cmp.Or(s.config.BinaryURL, s.config.URL), "/")
}

// binaryURL is urlForNodes if an AM needs a server to start, and else empty.
func (s *Service) binaryURL() string {
	if s.config.InProcess || s.config.Files != nil && !s.config.Files.refusesBinary.Load() {
		return ""
	}
	return s.urlForNodes()
}

// binaryServers are the URLs at which the servers give out binaries. Those that
// speak TLS themselves answer plain HTTP for that.
func (c *controller) binaryServers(servers []string) (urls []string) {
	for _, url := range servers {
		if c.config.BinaryURL != "" {
			url = strings.Replace(url, "https://", "http://", 1)
		}
		urls = append(urls, url)
	}
	return urls
}
