package standby

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestCgroupsCacheCountsAsFree(t *testing.T) {
	for stat, files := range map[string]cgroupFiles{
		"inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 100\n": version1,
		"anon 500\ninactive_file 300\nactive_file 100\n":                    version2,
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{files.limit: "1000\n", files.usage: "900\n", "memory.stat": stat} {
			must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		}
		bounds := machine{groups: []cgroup{{dir, files}}}.bounds()
		must.Equal(t, "the machine's and the cgroup's bounds", len(bounds), 2)
		must.Equal(t, "the limit and the use", []int64{bounds[1].limit, bounds[1].used}, []int64{1000, 500})
	}
}

func TestRecipeIsUnpackedAsItWas(t *testing.T) {
	must.Equal(t, "the text", unpack(pack("['ü']")), "['ü']")
	must.Equal(t, "a damaged one", unpack("no recipe"), "")
}
