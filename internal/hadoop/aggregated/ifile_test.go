package aggregated

import (
	"context"
	"io/fs"
	"os"
	"testing"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// testdata/ifile is from a NodeManager of Hadoop 3.4.1, with gz. All logs in it but two tasks' stdout are zeroed.
const ifileApplication = "1798791106507_0004"

func findInIFile(ctx context.Context, file []byte, container string) (*Folder, error) {
	id, _ := yarn.ParseContainerID("container_" + ifileApplication + "_01_00000" + container)
	reader := &Reader{Dir: "u", Files: memoryFiles{"u/bucket-logs-ifile/0004/application_" + ifileApplication + "/n_1": {Data: file}}}
	return reader.Find(ctx, id, "n")
}

func TestAnIFileIsRead(t *testing.T) {
	file := must.Get(os.ReadFile("testdata/ifile"))(t)
	for container, want := range map[string]string{"2": "from 0\n", "3": "from 1\n"} {
		folder := must.Get(findInIFile(t.Context(), file, container))(t)
		for range 2 {
			must.Equal(t, "stdout", string(must.Get(tasklog.ReadRange(t.Context(), folder, "stdout", 6, 7))(t)), want)
		}
	}
	_, err := findInIFile(t.Context(), file, "4")
	must.Match(t, "a container that is not there", err, fs.ErrNotExist)
	for _, written := range []int{0, 32, 1000, len(file) - 1} {
		_, err = findInIFile(t.Context(), file[:written], "2")
		must.Match(t, "a file that is being written", err, fs.ErrNotExist)
	}
}

func FuzzIFile(f *testing.F) {
	f.Add(must.Get(os.ReadFile("testdata/ifile"))(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if folder, err := findInIFile(t.Context(), file, "2"); err == nil {
			for _, log := range folder.logs {
				_, _ = tasklog.ReadRange(t.Context(), folder, log.Name, 0, min(log.Size, 100)) // It may fail, but not panic or hang.
			}
		}
	})
}
