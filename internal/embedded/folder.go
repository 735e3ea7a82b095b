package embedded

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/embedded/nodemanager"
)

// folder is the cluster's data folder, locked against other servers.
type folder struct {
	dir  string
	lock *os.File
	log  logrus.FieldLogger
	// last is what the previous start left, and lastText its file.
	last     clusterState
	lastText []byte
}

// clusterState is what should stay the same from one start to the next.
type clusterState struct {
	Port int `json:"port"`
	// NodePorts and Devices are by host.
	NodePorts map[string]int   `json:"nodePorts"`
	Devices   map[string][]int `json:"devices"`
}

func openFolder(dir string, log logrus.FieldLogger) (*folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, "cluster.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// The kernel drops the lock with the process, however that ends, and containers do not inherit it.
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("another server is using the data folder %s", dir)
		}
		return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	f := &folder{dir: dir, lock: lock, log: log}
	f.lastText, err = os.ReadFile(f.statePath())
	if err == nil {
		err = json.Unmarshal(f.lastText, &f.last)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		log.WithError(err).Warnf("%s is damaged, so the cluster takes new ports", f.statePath())
		f.last = clusterState{}
	}
	if f.last.NodePorts == nil || f.last.Devices == nil {
		f.last.NodePorts = map[string]int{}
		f.last.Devices = map[string][]int{}
	}
	return f, nil
}

// close unlocks explicitly, since a child between fork and exec shares the descriptor.
func (f *folder) close() error {
	return errors.Join(syscall.Flock(int(f.lock.Fd()), syscall.LOCK_UN), f.lock.Close())
}

func (f *folder) statePath() string          { return filepath.Join(f.dir, "cluster.json") }
func (f *folder) nodeDir(host string) string { return filepath.Join(f.dir, "nodes", host) }

// retiredHosts are the nodes beyond the configured ones on which an earlier
// start left something. They run on, with no capacity, for their containers and logs.
func (f *folder) retiredHosts(configured int) (hosts []string) {
	for number := configured + 1; number <= maxNodes; number++ {
		if nodemanager.HasContainerFiles(f.nodeDir(hostName(number))) {
			hosts = append(hosts, hostName(number))
		}
	}
	return hosts
}

// saveState saves this start's ports and devices. It refuses to divide the real
// GPUs differently while containers hold them, since two tasks could then share one.
func (f *folder) saveState(plans []nodePlan, managers []*nodemanager.Manager) error {
	// If the driver did not answer, no real GPU is handed out and nothing needs checking.
	if detected := plans[0].devices != nil; detected {
		for i, plan := range plans {
			before := f.last.Devices[plan.Host]
			if holder := gpuHolder(managers[i]); holder != "" && len(before) > 0 && !slices.Equal(before, plan.devices) {
				return fmt.Errorf("%s still uses GPUs of node %s, whose devices were %v and would now be %v: start with the earlier nodes until it has ended",
					holder, plan.Host, before, plan.devices)
			}
			f.last.Devices[plan.Host] = plan.devices
		}
	}
	text, err := json.Marshal(f.last)
	if err != nil || bytes.Equal(text, f.lastText) {
		return err
	}
	if err := renameio.WriteFile(f.statePath(), text, 0o600, renameio.WithTempDir(f.dir)); err != nil {
		// A full disk must not keep the server from adopting its containers.
		f.log.WithError(err).Warn("Could not save the cluster's ports")
	}
	return nil
}

func gpuHolder(manager *nodemanager.Manager) string {
	for _, report := range manager.Containers() {
		if report.Exit == nil && report.Resource.GPUs > 0 {
			return report.ID
		}
	}
	return ""
}
