package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/must"
)

// finish ends a test's use of its servers. If one is running, this checks the
// promise that when a framework is gone, so are its processes.
func (s *Server) finish() {
	live := s.live()
	if live == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), must.Patience)
	defer cancel()
	list := must.Get(live.List(ctx, client.ListOptions{}))(s.t)
	failed := s.t.Failed()
	for i, summary := range list.Summaries {
		snapshot, _ := live.Tasks(ctx, summary.FrameworkName, client.TaskOptions{Limit: maxDumped}) // It may just have expired.
		s.noteApplication(snapshot)
		if failed && i < maxDumped {
			status, _ := json.Marshal(snapshot)
			s.t.Logf("status of %s: %s", summary.FrameworkName, status)
		} else if !failed {
			must.Succeed(s.t, live.Delete(ctx, summary.FrameworkName))
		}
	}
	var left []process
	if !failed && !must.Await(func() bool { left = s.containerProcesses(); return len(left) == 0 }) {
		s.t.Errorf("%s after every framework was deleted, these processes still run: %q", must.Patience, left)
	}
}

func (s *Server) noteApplication(snapshot client.Snapshot) {
	if id := snapshot.Status.ApplicationID; id != nil && s.Setup == Hadoop {
		s.footprint.addApplication(*id)
	}
}

// maxDumped bounds the frameworks, tasks and logs of each kind that a failure prints.
const maxDumped = 12

// dumpFiles prints the ends of the servers', AMs' and containers' logs.
func (s *Sandbox) dumpFiles() {
	folders := []string{s.footprint.Dir}
	for _, id := range s.footprint.Applications {
		onNodes, _ := filepath.Glob(filepath.Join(s.footprint.RigDir, "nm*", "logs", id))
		folders = append(folders, onNodes...)
	}
	dumped := map[string]int{}
	for _, folder := range folders {
		_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
			kind := logKind(path)
			if kind == "" || !entry.Type().IsRegular() || dumped[kind] == maxDumped {
				return nil
			}
			if text := readText(path); text != "" {
				dumped[kind]++
				s.t.Logf("%s:\n%s", strings.TrimPrefix(path, s.footprint.Dir+"/"), tail(text))
			}
			return nil
		})
	}
}

// logKind is empty for a file that is not worth printing.
func logKind(path string) string {
	name := filepath.Base(path)
	switch {
	case strings.Contains(path, "/blobs/"): // Kept logs are compressed copies of the others.
		return ""
	case strings.HasPrefix(name, "command-"):
		return "command"
	case strings.Contains(path, "/master-logs/"):
		return "master"
	case strings.Contains(path, "/state/heddle/logs/"):
		return "background server"
	case strings.Contains(path, "/logs/") && strings.Contains(path, "/container_") &&
		!slices.Contains([]string{"launch_container.sh", "directory.info", "prelaunch.out"}, name):
		return name
	}
	return ""
}

func tail(text string) string {
	const kept = 40
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if dropped := len(lines) - kept; dropped > 0 {
		lines = append([]string{fmt.Sprintf("(%d earlier lines)", dropped)}, lines[dropped:]...)
	}
	return strings.Join(lines, "\n")
}
