package cli

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestTheCodeThatACommandNames(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.Mkdir(filepath.Join(dir, "pkg"), 0o755))
	for _, name := range []string{"train.py", "my run.sh", "pkg/main.py", "c.yaml", "ds_config.json", "metrics.json", "out.log", "model.pt", "tool"} {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), nil, 0o755))
	}
	for command, want := range map[string]string{
		"python train.py --config=c.yaml model.pt metrics.json >>out.log": "c.yaml, train.py",
		"bash 'my run.sh'":                        "my run.sh",
		`bash -c "python train.py; ./tool"`:       "tool, train.py",
		"python -m pkg.main ds_config.json":       "ds_config.json, pkg/main.py",
		"cd pkg && python main.py":                "pkg/main.py",
		"cc -o tool x.c && ./tool":                "",
		"./tool > c.yaml; python train.py c.yaml": "tool, train.py",
	} {
		found := strings.Join(slices.Sorted(maps.Keys(digestsOfCommand(command, dir))), ", ")
		must.Equal(t, command, strings.ReplaceAll(found, dir+"/", ""), want)
	}
	must.Equal(t, "the files in a container's folder", len(digestsOfCommand("python inplace.go", "")), 0)

	before := digestOfSource(dir)
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "out.log"), []byte("more"), 0o644))
	must.Equal(t, "a folder with a longer log", digestOfSource(dir), before)
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "pkg/main.py"), []byte("more"), 0o644))
	must.Equal(t, "a folder with other code is the same", digestOfSource(dir) == before, false)
}
