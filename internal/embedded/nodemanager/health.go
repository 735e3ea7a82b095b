package nodemanager

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// minFreeDiskMB is the free space below which a node is unhealthy.
const minFreeDiskMB = 64

// Health is the result of the node's last check.
type Health struct {
	// Problem is empty on a healthy node.
	Problem string
	Checked time.Time
}

// Health returns the result of the last check.
func (m *Manager) Health() Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.health
}

func (m *Manager) checkHealth() {
	health := Health{Checked: time.Now()}
	if err := m.checkDisk(); err != nil {
		health.Problem = err.Error()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.health = health
}

// checkDisk asks for an absolute amount of free space. Hadoop's limit of 90%
// would turn a workstation off while it still has a hundred gigabytes.
func (m *Manager) checkDisk() error {
	for _, dir := range []string{stateDir, workDir, logsDir} {
		path := m.dirs.join(dir)
		var disk unix.Statfs_t
		if err := unix.Statfs(path, &disk); err != nil {
			return fmt.Errorf("%s cannot be used: %w", path, err)
		}
		if freeMB := int64(disk.Bavail * uint64(disk.Bsize) >> 20); freeMB < minFreeDiskMB {
			return fmt.Errorf("%s has %d MB free, and containers need %d", path, freeMB, minFreeDiskMB)
		}
	}
	probe := m.dirs.join("health-probe")
	defer os.Remove(probe)
	if err := os.WriteFile(probe, []byte("ok"), 0o600); err != nil {
		return fmt.Errorf("the node's folder cannot be written: %w", err)
	}
	return nil
}
