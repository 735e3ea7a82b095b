package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestAWarningThatComesAndGoesIsShownOnce(t *testing.T) {
	screen := must.Get(os.Create(filepath.Join(t.TempDir(), "screen")))(t)
	defer screen.Close()
	s := &session{app: &app{console: newConsole(screen, screen)}}
	for _, warning := range []string{"1 file is left out", "", "1 file is left out", "2 file is left out\nthe disk is full"} {
		s.followOutputWarning(warning)
	}
	s.sayOutputs(framework.Status{OutputWarning: "3 file is left out\nthe disk is full"})
	shown := strings.ReplaceAll(string(must.Get(os.ReadFile(screen.Name()))(t)), "warning: ", "")
	must.Equal(t, "the screen", shown, "1 file is left out\nthe disk is full\n3 file is left out\n")
}
