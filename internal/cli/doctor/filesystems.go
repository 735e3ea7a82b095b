package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
)

// fileSystems judges what a server on Hadoop has found when it started.
func (c *checker) fileSystems(info client.FileSystemInfo) {
	c.defaultFileSystem(info)
	c.binaryCache(info)
}

// foreseeFileSystem tells what a server with the same flags would find, as far as settings show.
func (c *checker) foreseeFileSystem(ctx context.Context, ofCluster hdfs.Settings) client.FileSystemInfo {
	settings, err := hdfs.Discover(ctx, hdfs.Config{ConfDir: c.Config.HadoopConfDir, Settings: ofCluster.ForClients()})
	info := client.FileSystemInfo{Default: cmp.Or(c.Config.HDFS, settings[hdfs.DefaultKey])}
	if err != nil && !errors.Is(err, conf.ErrNoFiles) {
		info.Problem = err.Error()
		return info
	}
	if !hdfs.Serves(info.Default) || !c.Config.WantsHDFSRoot() {
		return info
	}
	files, err := hdfs.New(hdfs.Config{Address: info.Default, ConfDir: c.Config.HadoopConfDir, Settings: settings})
	if err == nil {
		err = files.Check(c.Config.HDFSRoot)
	}
	if err != nil {
		info.Problem = fmt.Sprintf("--hdfs-root, %s on %s, cannot be used: %v", c.Config.HDFSRoot, info.Default, err)
	}
	return info
}

func (c *checker) defaultFileSystem(info client.FileSystemInfo) {
	const check = "file-system"
	switch {
	case info.Problem != "":
		c.warn(check, "%s", info.Problem).fix("Give the server the cluster's settings with --hadoop-conf-dir, and an --hdfs-root that is mounted and that it may write in.")
	case info.Default == "":
		c.note(check, "the server cannot read fs.defaultFS, so each node's own settings decide what a source such as /data/x means").fix("Give the server --hadoop-conf-dir.")
	case hdfs.Serves(info.Default), hdfs.IsLocal(info.Default):
		c.ok(check, "a source such as /data/x is read from %s", info.Default)
	default:
		c.warn(check, "the default file system is %s, which Heddle cannot read, so a source such as /data/x is refused", info.Default).
			fix("Name sources by hdfs://, file:// or https:// URLs, or give the server --hdfs.")
	}
}

func (c *checker) binaryCache(info client.FileSystemInfo) {
	const remedy = "Give the server an --hdfs-root that all users may enter (hdfs dfs -chmod o+x on each folder down to it), on a name service that the nodes know."
	switch {
	case info.Binaries == "":
		c.warn("binary-cache", "each node fetches Heddle's binary anew for each job: %s", cmp.Or(info.BinariesProblem, "the server has no folder on HDFS")).fix(remedy)
	case info.BinariesProblem != "":
		c.warn("binary-cache", "nodes fetch Heddle's binary from the server, and ApplicationMasters may need one to start: %s", info.BinariesProblem).fix(remedy)
	default:
		c.ok("binary-cache", "each node fetches Heddle's binary once, from %s", info.Binaries)
	}
}
