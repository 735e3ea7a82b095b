//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/heddle/heddle/test/rig"
)

// contender is a launcher, driven as its users would drive it.
type contender interface {
	// describe writes what a user has ready before the clock starts.
	describe(j *job) error
	submit(ctx context.Context, j *job) error
	// grow adds one task.
	grow(ctx context.Context, j *job) error
	// forget is called before the job's application is killed.
	forget(ctx context.Context, j *job) error
	close()
}

const (
	heddleName      = "heddle"
	bareName        = "bare"
	skeinName       = "skein"
	yarnServiceName = "yarn-service"
)

var contenderNames = []string{heddleName, bareName, skeinName, yarnServiceName}

var openers = map[string]func(context.Context, *bench) (contender, error){
	heddleName: openHeddle, bareName: openBare, skeinName: openSkein, yarnServiceName: openYARNService,
}

func isPeer(name string) bool { return name == skeinName || name == yarnServiceName }

// install downloads what the contenders need, unless it is in the cache.
func install(ctx context.Context, contenders []string) error {
	if err := rig.Prerequisites(); err != nil {
		return err
	}
	for name, fetch := range map[string]func(context.Context, string) error{skeinName: installSkein, yarnServiceName: installYARNService} {
		done := filepath.Join(installed(name), "done")
		if _, err := os.Stat(done); err == nil || !slices.Contains(contenders, name) {
			continue
		}
		log.Printf("installing %s in %s", name, installed(name))
		if err := fetch(ctx, installed(name)); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
		if err := os.WriteFile(done, nil, 0o644); err != nil {
			return err
		}
	}
	return rig.Fetch(ctx, rig.DefaultVersion)
}

func installed(peer string) string {
	cache, _ := os.UserCacheDir() // It is empty without a home.
	return filepath.Join(cmp.Or(cache, os.TempDir()), "heddle", "bench", peer)
}

// command runs a program to its end, with env added to its environment.
func command(ctx context.Context, env []string, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(output))
	}
	return nil
}

// daemon is a contender's own server.
type daemon struct{ *exec.Cmd }

// startDaemon sends what the command does not already send elsewhere to a log.
func (b *bench) startDaemon(name string, cmd *exec.Cmd) (daemon, error) {
	file, err := os.Create(filepath.Join(b.dir, name+".log"))
	if err != nil {
		return daemon{}, err
	}
	defer file.Close()
	cmd.Stderr = file
	if cmd.Stdout == nil {
		cmd.Stdout = file
	}
	return daemon{cmd}, cmd.Start()
}

func (d daemon) close() {
	_ = d.Process.Kill() // It may have ended already,
	_ = d.Wait()         // and its status is of no interest.
}
