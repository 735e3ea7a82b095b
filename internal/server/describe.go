package server

import (
	"net/netip"
	"net/url"
	"os"
	"os/user"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/version"
	"github.com/heddle/heddle/internal/server/api"
)

func (s *server) describe() client.ServerInfo {
	master := s.cluster.service.Master
	info := client.ServerInfo{
		Version:          version.String(),
		ResourceManagers: master.ResourceManagers,
		ZooKeeper:        master.ZooKeeper,
		ZooKeeperRoot:    master.ZooKeeperRoot,
		HDFS:             master.HDFS,
		Outputs:          s.service.Places().Describe(),
		AdvertiseURL:     s.cluster.service.URL,
		Auth:             s.config.Auth,
		LauncherCompat:   s.config.Master.Compat,
		Background:       s.config.IdleExit > 0,
		PID:              os.Getpid(),
	}
	if s.cluster.embedded == nil {
		info.FileSystem = s.describeFileSystem()
	} else {
		nodes := s.cluster.embedded.Nodes()
		info.Embedded = &client.EmbeddedInfo{
			DataDir: s.config.DataDir, Nodes: len(nodes),
			NodeGPUs: nodes[0].GPUs, NodeCPUs: nodes[0].CPUs, NodeMemoryMB: nodes[0].MemoryMB,
			UsersDir: s.cluster.embedded.accounts.Dir(), SharedAccount: s.config.Embedded.SharedAccount,
		}
		for _, node := range nodes {
			for index, device := range node.Devices {
				info.Embedded.GPUs = append(info.Embedded.GPUs, client.EmbeddedGPU{Node: node.Host, Index: index, Device: device.Index, UUID: device.UUID})
			}
		}
	}
	return info
}

func (s *server) launcherStatus() framework.LauncherStatus {
	status := framework.LauncherStatus{
		Configuration: s.config.LauncherView(),
		ExitSpec:      &framework.ExitSpecFile{Spec: s.config.Master.ExitSpec},
		LoggedInUser:  framework.User{Name: ownUser()},
		SupportsGPU:   true,
		SupportsPort:  true,
		ServiceHost:   hostname(),
		ServiceIP:     addressOf(s.listener.Addr()).Addr().String(),
	}
	if advertised, err := netip.ParseAddr(hostOf(s.cluster.service.URL)); err == nil {
		status.ServiceIP = advertised.String()
	}
	return status
}

func (s *server) hostGuard() *api.HostGuard {
	return &api.HostGuard{
		Names:  []string{hostname(), hostOf(s.cluster.service.URL), hostOf("//" + s.config.Listen)},
		Always: addressOf(s.listener.Addr()).Addr().IsLoopback(),
	}
}

// ownUser names the user of this process, who is an admin. If there is no name, it
// returns one that is invalid for callers, so that nobody is an admin by that rule.
func ownUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "(unknown)"
}

func hostname() string {
	if name, err := os.Hostname(); err == nil {
		return name
	}
	return "localhost"
}

func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}
