//go:build linux

package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/heddle/heddle/test/rig"
)

//go:embed ServiceDriver.java
var serviceDriver []byte

const (
	openJavaLang = "--add-opens=java.base/java.lang=ALL-UNNAMED"

	serviceJob = `{
  "name": %q, "version": "1",
  "configuration": {"properties": {"hadoop.registry.zk.quorum": %q, "yarn.service.am.java.opts": %q}},
  "components": [{"name": "task", "number_of_containers": %d, "launch_command": %q, "resource": {"cpus": 1, "memory": "%d"}}]
}`
)

func installYARNService(ctx context.Context, dir string) error {
	for _, artifact := range []string{
		"org.apache.hadoop:hadoop-yarn-services-core:" + rig.DefaultVersion, "org.yaml:snakeyaml:2.0", "io.swagger:swagger-annotations:1.5.4",
	} {
		if err := command(ctx, nil, "mvn", "-q", "-B", "dependency:copy", "-Dartifact="+artifact, "-DoutputDirectory="+dir); err != nil {
			return err
		}
	}
	return nil
}

// yarnService is Hadoop's ServiceClient in a JVM that stays up, as the one behind
// the ResourceManager's service API does. So no scenario pays for its start.
type yarnService struct {
	daemon
	zooKeeper string
	orders    io.Writer
	answers   *bufio.Scanner
}

func openYARNService(ctx context.Context, b *bench) (contender, error) {
	jars, err := rig.HadoopClassPath(ctx)
	if err != nil {
		return nil, err
	}
	source, own := filepath.Join(b.dir, "ServiceDriver.java"), installed(yarnServiceName)
	if err := os.WriteFile(source, serviceDriver, 0o644); err != nil {
		return nil, err
	}
	hadoop := b.cluster.ConfDir() + ":" + jars
	java := exec.CommandContext(ctx, "java", openJavaLang, "-cp", hadoop+":"+own+"/*", "-Dservice.libdir="+own, source, hadoop)
	orders, err := java.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := java.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s := &yarnService{zooKeeper: strings.Join(b.cluster.ZooKeeperHosts(), ","), orders: orders, answers: bufio.NewScanner(answers)}
	s.daemon, err = b.startDaemon(yarnServiceName, java)
	return s, err
}

func (s *yarnService) order(words ...any) error {
	if _, err := fmt.Fprintln(s.orders, words...); err != nil || !s.answers.Scan() {
		return errors.New("the driver has ended")
	}
	return nil
}

func (s *yarnService) describe(j *job) error {
	return os.WriteFile(j.file, fmt.Appendf(nil, serviceJob, j.name, s.zooKeeper, openJavaLang, j.tasks, "exec "+j.command, taskMemoryMB), 0o644)
}

func (s *yarnService) submit(_ context.Context, j *job) error { return s.order("create", j.file) }

func (s *yarnService) grow(_ context.Context, j *job) error {
	return s.order("flex", j.name, j.tasks+1)
}

func (*yarnService) forget(context.Context, *job) error { return nil }
