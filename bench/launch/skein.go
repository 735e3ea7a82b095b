//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"

	"github.com/heddle/heddle/test/rig"
)

const skeinJob = `name: %s
services:
  task:
    instances: %d
    max_restarts: -1
    script: exec %s
    resources: {vcores: 1, memory: %d MiB}
`

func installSkein(ctx context.Context, dir string) error {
	if err := command(ctx, nil, "python3", "-m", "venv", dir); err != nil {
		return err
	}
	return command(ctx, nil, filepath.Join(dir, "bin", "pip"), "install", "--quiet", "skein==0.8.2")
}

// skein is Skein's command line, with its driver running.
type skein struct {
	binary string
	env    []string
}

func openSkein(ctx context.Context, b *bench) (contender, error) {
	jars, err := rig.HadoopClassPath(ctx)
	if err != nil {
		return nil, err
	}
	javaHome, err := rig.JavaHome()
	if err != nil {
		return nil, err
	}
	// Skein asks Hadoop's own script for the class path, and Maven has no scripts.
	script := fmt.Sprintf("#!/bin/sh\necho '%s:%s'\n", b.cluster.ConfDir(), jars)
	if err := os.WriteFile(filepath.Join(b.dir, "yarn"), []byte(script), 0o755); err != nil {
		return nil, err
	}
	s := skein{binary: filepath.Join(installed(skeinName), "bin", "skein"), env: []string{
		"PATH=" + b.dir + ":" + os.Getenv("PATH"), "JAVA_HOME=" + javaHome,
		"HADOOP_CONF_DIR=" + b.cluster.ConfDir(), "SKEIN_CONFIG=" + filepath.Join(b.dir, "skein"),
	}}
	return s, command(ctx, s.env, s.binary, "driver", "start", "--log", filepath.Join(b.dir, "skein.log"))
}

func (skein) describe(j *job) error {
	return os.WriteFile(j.file, fmt.Appendf(nil, skeinJob, j.name, j.tasks, j.command, taskMemoryMB), 0o644)
}

func (s skein) submit(ctx context.Context, j *job) error {
	return command(ctx, s.env, s.binary, "application", "submit", j.file)
}

func (s skein) grow(ctx context.Context, j *job) error {
	return command(ctx, s.env, s.binary, "container", "scale", j.application, "--service", "task", "--number", strconv.Itoa(j.tasks+1))
}

func (skein) forget(context.Context, *job) error { return nil }

func (s skein) close() {
	if err := command(context.Background(), s.env, s.binary, "driver", "stop", "--force"); err != nil {
		log.Print(err)
	}
}
