//go:build soak

package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

var (
	wantLine    = regexp.MustCompile(`(?m)^Want: (.+)$`)
	runLine     = regexp.MustCompile(`(?m)^Run: (.+)$`)
	patchedFile = regexp.MustCompile(`(?m)^--- a/(.+)$`)
	failedTest  = regexp.MustCompile(`--- FAIL: \S+`)
	failedSeed  = regexp.MustCompile(`--- FAIL: TestStorms/seed_(\d+)`)
)

const revertedSeeds = 3000

// Each patch in testdata/reverted puts a fault back into Heddle. Its line "Want:" is what the
// storms must then report, or the test that its line "Run:" names. A patch that no longer
// applies must be made again, with git diff -U1.
func TestTheSimulationFindsEachRevertedFix(t *testing.T) {
	patches := must.Get(filepath.Glob("testdata/reverted/*.patch"))(t)
	if len(patches) == 0 {
		t.Fatal("there is no patch")
	}
	for _, path := range patches {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".patch"), func(t *testing.T) {
			t.Parallel()
			patch := string(must.Get(os.ReadFile(path))(t))
			want, test := field(wantLine, patch), cmp.Or(field(runLine, patch), "TestStorms")
			if want == "" {
				t.Fatal(`it has no line "Want: "`)
			}
			binary := filepath.Join(t.TempDir(), "simulation.test")
			build := exec.CommandContext(t.Context(), "go", "test", "-c", "-overlay", overlay(t, patch), "-vet=off", "-o", binary, ".")
			if output, err := build.CombinedOutput(); err != nil {
				t.Fatalf("it does not compile: %s", output)
			}
			// A fault may break other checks too, and in an earlier seed. So go on from each seed that fails.
			var output []byte
			for seed := 1; seed < revertedSeeds; {
				var err error
				output, err = exec.CommandContext(t.Context(), binary, "-test.failfast", "-test.run", "^"+test+"$",
					"-seed", strconv.Itoa(seed), "-seeds", strconv.Itoa(revertedSeeds-seed)).CombinedOutput()
				if err != nil && bytes.Contains(output, []byte(want)) {
					t.Log(failedTest.FindAllString(string(output), 2))
					return
				}
				failed := field(failedSeed, string(output))
				if failed == "" {
					break
				}
				seed = must.Get(strconv.Atoi(failed))(t) + 1
			}
			t.Fatalf("%s did not fail with %q:\n%.2000s", test, want, output)
		})
	}
}

func field(line *regexp.Regexp, patch string) string {
	if match := line.FindStringSubmatch(patch); match != nil {
		return match[1]
	}
	return ""
}

// overlay applies a patch to copies of its files, and returns the file for go's -overlay flag.
func overlay(t *testing.T, patch string) string {
	t.Helper()
	root, copies, replaced := must.Get(filepath.Abs("../.."))(t), t.TempDir(), map[string]string{}
	for _, match := range patchedFile.FindAllStringSubmatch(patch, -1) {
		original, copied := filepath.Join(root, match[1]), filepath.Join(copies, match[1])
		must.Succeed(t, os.MkdirAll(filepath.Dir(copied), 0o700))
		must.Succeed(t, os.WriteFile(copied, must.Get(os.ReadFile(original))(t), 0o600))
		replaced[original] = copied
	}
	apply := exec.CommandContext(t.Context(), "git", "apply")
	apply.Dir = copies
	apply.Stdin = strings.NewReader(patch)
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("the patch no longer applies: %s", output)
	}
	path := filepath.Join(copies, "overlay.json")
	must.Succeed(t, os.WriteFile(path, must.Get(json.Marshal(map[string]any{"Replace": replaced}))(t), 0o600))
	return path
}
