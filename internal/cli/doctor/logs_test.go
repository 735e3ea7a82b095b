package doctor

import (
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestLogsAreNotOKWhereTheyMayBeLost(t *testing.T) {
	const (
		enable, formats     = "yarn.log-aggregation-enable", "yarn.log-aggregation.file-formats"
		dir, compression    = "yarn.nodemanager.remote-app-log-dir", "yarn.nodemanager.log-aggregation.compression-type"
		indexed, ownDir     = "yarn.log-aggregation.file-controller.Mine.class", "yarn.log-aggregation.Mine.remote-app-log-dir"
		indexedClass        = "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController"
		policy, logServer   = "yarn.nodemanager.log-aggregation.policy.class", "yarn.log.server.web-service.url"
		retention, fallback = "yarn.nodemanager.log.retain-seconds", "fs.defaultFS"
	)
	for name, row := range map[string]struct {
		settings map[string]string
		want     string
	}{
		"defaults":                  {nil, "ok"},
		"short retention":           {map[string]string{retention: "5"}, "warning after 5 s"},
		"aggregation":               {map[string]string{enable: "true", retention: "5", fallback: "viewfs://c"}, "ok"},
		"IFile under another name":  {map[string]string{enable: "true", formats: "Mine, TFile", indexed: indexedClass, compression: "gz"}, "ok"},
		"a format of its own":       {map[string]string{enable: "true", formats: "Mine", indexed: "com.example.Logs"}, "warning com.example.Logs"},
		"LZO":                       {map[string]string{enable: "true", compression: "lzo"}, "warning lzo"},
		"an object store":           {map[string]string{enable: "true", dir: "s3a://logs/yarn"}, "warning s3a://logs/yarn"},
		"the format's own folder":   {map[string]string{enable: "true", formats: "Mine", indexed: indexedClass, ownDir: "gs://logs/a"}, "warning gs://logs/a"},
		"a log server":              {map[string]string{enable: "true", dir: "s3a://logs/yarn", logServer: "http://history"}, "ok"},
		"only failed tasks' output": {map[string]string{enable: "true", policy: "a.FailedContainerLogAggregationPolicy"}, "warning FailedContainer"},
	} {
		t.Run(name, func(t *testing.T) {
			found, count := findings{}, 0
			c := &checker{report: withoutFalseComfort(func(finding Finding) {
				found.add(finding)
				count++
			})}
			c.checkLogRecovery(func(key string) string { return row.settings[key] })
			c.ok(logsCheck, "the trial job's output can be read")
			found.expect(t, map[string]string{logsCheck: row.want})
			must.Equal(t, "findings", count, 1)
		})
	}
}
