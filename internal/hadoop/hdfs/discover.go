package hdfs

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/viewfs"
)

// tablePathKey names a file with the mount table of an overloaded hdfs://, or a folder of its versions.
const tablePathKey = viewfs.KeyPrefix + "path"

// Discover returns the settings of a cluster's clients: those in Config.ConfDir, over the
// ResourceManager's in Config.Settings, with the mount table that they may keep in a file.
// After an error it returns those that it has.
func Discover(ctx context.Context, config Config) (Settings, error) {
	own, err := loadConf(config.ConfDir)
	config.Settings = own.Over(config.Settings).ForClients()
	location := config.Settings[tablePathKey]
	if err != nil || location == "" || !config.Settings.overloadsHDFS() {
		return config.Settings, err
	}
	table, err := readTable(ctx, config, location)
	if err != nil {
		return config.Settings, fmt.Errorf("read the mount table in %s, as %s says: %w", location, tablePathKey, err)
	}
	return table.ForClients().Over(config.Settings), nil
}

func readTable(ctx context.Context, config Config, location string) (Settings, error) {
	file, err := openTable(ctx, config, location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	table, err := conf.Read(file, location)
	if err != nil {
		return nil, err
	}
	return table.All(), nil
}

// openTable takes a location that cannot be listed to be the file itself.
func openTable(ctx context.Context, config Config, location string) (io.ReadCloser, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	name := path.Join("/", u.Path)
	if u.Scheme == "file" {
		versions, _ := os.ReadDir(name)
		return os.Open(path.Join(name, latestTable(versions)))
	}
	// The location itself is not looked up in a mount table.
	config.Address = location
	config.Settings = Settings{overloadKey: ""}.Over(config.Settings)
	files, err := New(config)
	if err != nil {
		return nil, err
	}
	versions, _ := files.List(ctx, name)
	tree := files.Tree("/")
	defer tree.Close() // A file that is open keeps its connection.
	return tree.Open(ctx, strings.TrimPrefix(path.Join(name, latestTable(versions)), "/"), 0)
}

// latestTable picks among files that are named like mount-table.7.xml. It returns "" if there is none.
func latestTable[File interface{ Name() string }](files []File) (name string) {
	highest := -1
	for _, file := range files {
		stem := strings.TrimSuffix(file.Name(), path.Ext(file.Name()))
		version, err := strconv.Atoi(stem[strings.LastIndex(stem, ".")+1:])
		if err == nil && version > highest {
			highest = version
			name = file.Name()
		}
	}
	return name
}
