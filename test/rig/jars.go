package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// CacheVariable names the folder for jars, if not heddle-rig in the user's cache.
const CacheVariable = "RIG_CACHE"

// Prerequisites says why this machine cannot run a cluster, or returns nil.
func Prerequisites() error {
	if runtime.GOOS != "linux" {
		return errors.New("the test cluster runs only on Linux")
	}
	for _, program := range []string{"java", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("the test cluster needs Java 17 and Maven, and %s is not on the PATH", program)
		}
	}
	return nil
}

// JavaHome is the folder of the java on the PATH.
func JavaHome() (string, error) {
	java, err := exec.LookPath("java")
	if err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	return filepath.Dir(filepath.Dir(java)), err
}

// jarSet is a class path, named by Maven coordinates.
type jarSet struct {
	name      string
	artifacts []string
	// bom fixes the versions of what the artifacts depend on.
	bom string
}

func hadoopJars(version string) jarSet {
	// Without Hadoop's own bill of materials, Jackson's versions clash.
	set := jarSet{name: "hadoop-" + version, bom: "org.apache.hadoop:hadoop-project:" + version}
	for _, part := range []string{
		"common", "hdfs", "hdfs-client", "yarn-client",
		"yarn-server-resourcemanager", "yarn-server-nodemanager", "yarn-server-timelineservice",
	} {
		set.artifacts = append(set.artifacts, "org.apache.hadoop:hadoop-"+part+":"+version)
	}
	set.artifacts = append(set.artifacts, "org.slf4j:slf4j-reload4j:1.7.36")
	return set
}

// HadoopClassPath returns the class path of the default Hadoop release, for Java
// programs that use its classes without a cluster.
func HadoopClassPath(ctx context.Context) (string, error) {
	return hadoopJars(DefaultVersion).classPath(ctx)
}

// Fetch puts the jars of ZooKeeper and of a Hadoop release into the cache ahead of their use.
func Fetch(ctx context.Context, version string) error {
	for _, set := range []jarSet{hadoopJars(version), zooKeeperJars} {
		if _, err := set.classPath(ctx); err != nil {
			return err
		}
	}
	return nil
}

var zooKeeperJars = jarSet{name: "zookeeper", artifacts: []string{
	"org.apache.zookeeper:zookeeper:3.9.3",
	"io.dropwizard.metrics:metrics-core:4.1.12.1",
	"org.xerial.snappy:snappy-java:1.1.10.5",
}}

// classPath fetches the jars unless they are in the cache.
func (s jarSet) classPath(ctx context.Context) (string, error) {
	cache := os.Getenv(CacheVariable)
	if cache == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(userCache, "heddle-rig")
	}
	dir, err := filepath.Abs(filepath.Join(cache, s.name))
	if err == nil {
		err = s.fetch(ctx, dir)
	}
	if err != nil {
		return "", fmt.Errorf("fetch the jars of %s: %w", s.name, err)
	}
	return filepath.Join(dir, "lib", "*"), nil
}

func (s jarSet) fetch(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Test packages run side by side, and each may find the cache empty.
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	done := filepath.Join(dir, "done")
	if _, err := os.Stat(done); err == nil {
		return nil
	}
	if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(s.pom()), 0o644); err != nil {
		return err
	}
	maven := exec.CommandContext(ctx, "mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=lib", "-DincludeScope=runtime")
	maven.Dir = dir
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, lastLines(output))
	}
	return os.WriteFile(done, nil, 0o644)
}

func (s jarSet) pom() string {
	var pom strings.Builder
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion>\n")
	pom.WriteString(coordinates("rig:rig:1") + "<packaging>pom</packaging>\n")
	if s.bom != "" {
		pom.WriteString("<dependencyManagement><dependencies><dependency>" + coordinates(s.bom))
		pom.WriteString("<type>pom</type><scope>import</scope></dependency></dependencies></dependencyManagement>\n")
	}
	pom.WriteString("<dependencies>\n")
	for _, artifact := range s.artifacts {
		pom.WriteString("<dependency>" + coordinates(artifact) + "</dependency>\n")
	}
	pom.WriteString("</dependencies></project>\n")
	return pom.String()
}

func coordinates(artifact string) string {
	parts := strings.SplitN(artifact, ":", 3)
	return fmt.Sprintf("<groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>", parts[0], parts[1], escape(parts[2]))
}
