package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestASecondServerLeavesTheDataFolderAlone(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "tenant", workers(3, exitOnRequest, toleratesFailures))
	before := job.AwaitRunning(3)

	fails(t, server.Launch().Wait(), "another server is using the data folder", server.DataDir, fmt.Sprint("process ", server.PID()), server.URL())
	endTask(t, job, before[2])
	checkAdopted(t, server, job, before)
}

func TestADamagedStoreIsRefusedAndCostsNoTask(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "tenant", workers(3, exitOnRequest, toleratesFailures))
	before := job.AwaitRunning(3)
	server.Kill()

	store := filepath.Join(server.DataDir, "store.db")
	backup := must.Get(os.ReadFile(store))(t)
	for name, damaged := range map[string][]byte{
		"empty":           {},
		"cut short":       backup[:3*os.Getpagesize()],
		"overwritten":     bytes.Repeat([]byte("junk"), len(backup)/4),
		"one byte astray": bytes.ReplaceAll(backup, []byte("exit 3"), []byte("exit 4")),
	} {
		must.Succeed(t, os.WriteFile(store, damaged, 0o600))
		fails(t, server.Launch().Wait(), store, "damaged", "backup")
		must.Equal(t, "the store that is "+name+" was left as it was", bytes.Equal(must.Get(os.ReadFile(store))(t), damaged), true)
	}

	must.Succeed(t, os.WriteFile(store, backup, 0o600))
	endTask(t, job, before[2])
	server.Start()
	checkAdopted(t, server, job, before)
}

func TestAServerThatLostItsStoreFreesTheOldJobsGPUs(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	old := submit(server, "forgotten", workers(3, "exec sleep 600", gpus(4))).AwaitRunning(3)
	server.Kill()
	must.Succeed(t, os.Remove(filepath.Join(server.DataDir, "store.db")))
	server.Start()
	harness.AwaitGone(t, pids(old)...)
	submit(server, "forgotten", workers(3, "true", gpus(4), gangAllocation)).AwaitExit(0)
}
