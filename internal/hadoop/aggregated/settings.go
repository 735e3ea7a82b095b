package aggregated

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Settings say where and how a cluster's nodes aggregate logs.
type Settings struct {
	Enabled bool
	// Root holds a folder for each user. It has a scheme, and is nil if the settings give no URL.
	Root *url.URL

	controller, compression string
}

const (
	tfileController = "LogAggregationTFileController"
	ifileController = "LogAggregationIndexedFileController"
)

// ReadSettings takes a function that returns one of Hadoop's settings, or "" if it is not set.
func ReadSettings(setting func(key string) string) Settings {
	get := func(key, byDefault string) string { return cmp.Or(strings.TrimSpace(setting(key)), byDefault) }
	if !strings.EqualFold(get("yarn.log-aggregation-enable", "false"), "true") {
		return Settings{}
	}
	// Nodes write the first format. The others are there to read older logs.
	format, _, _ := strings.Cut(get("yarn.log-aggregation.file-formats", "TFile"), ",")
	format = strings.TrimSpace(format)
	dir := cmp.Or(get("yarn.log-aggregation."+format+".remote-app-log-dir", ""), get("yarn.nodemanager.remote-app-log-dir", "/tmp/logs"))
	return Settings{
		Enabled: true, Root: resolve(get("fs.defaultFS", "file:///"), dir),
		controller:  get("yarn.log-aggregation.file-controller."+format+".class", tfileController),
		compression: get("yarn.nodemanager.log-aggregation.compression-type", "none"),
	}
}

func resolve(defaultFS, dir string) *url.URL {
	base, err := url.Parse(defaultFS)
	if err != nil {
		return nil
	}
	root, err := base.Parse(dir)
	if err == nil && root.Host == "" && root.Scheme == base.Scheme {
		root.Host = base.Host
	}
	return root
}

// Check says why a Reader cannot read the logs, or returns nil.
func (s Settings) Check() error {
	switch {
	case s.Root == nil || !slices.Contains([]string{"file", "hdfs", "viewfs"}, s.Root.Scheme):
		return fmt.Errorf("they are in %v, and Heddle reads only HDFS, viewfs and mounted folders", s.Root)
	case !strings.HasSuffix(s.controller, tfileController) && !strings.HasSuffix(s.controller, ifileController):
		return fmt.Errorf("they are written by %s, and Heddle reads only TFile and IFile", s.controller)
	case s.compression != "none" && s.compression != "gz":
		return fmt.Errorf("their compression is %s, and Heddle reads only none and gz", s.compression)
	}
	return nil
}
