package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/spf13/pflag"
)

const (
	startupFile   = "unfinished.json"
	startupFormat = 1
)

// startup is how an embedded server was started. It is kept in the data folder
// while that server may have jobs. If the server dies, the command that starts the
// next one gives it the same nodes, queues and store, without which the jobs are lost.
type startup struct {
	Format int      `json:"format"`
	Dir    string   `json:"dir"`
	Flags  []string `json:"flags"`
}

// startupOf leaves out the flags that each start gives anew.
func startupOf(flags *pflag.FlagSet) startup {
	s := startup{Format: startupFormat}
	s.Dir, _ = os.Getwd() // Without it, only relative paths are lost.
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Name != "data-dir" && flag.Name != "idle-exit" {
			s.Flags = append(s.Flags, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	if file := os.Getenv("HEDDLE_CONFIG"); file != "" && !flags.Changed("config") {
		s.Flags = append(s.Flags, "--config="+file)
	}
	slices.Sort(s.Flags)
	return s
}

func (s startup) equal(other startup) bool {
	return s.Dir == other.Dir && slices.Equal(s.Flags, other.Flags)
}

func (s startup) save(dataDir string) error {
	text, _ := json.Marshal(s) // It holds only strings and numbers.
	return renameio.WriteFile(filepath.Join(dataDir, startupFile), text, 0o600, renameio.WithTempDir(dataDir))
}

func loadStartup(dataDir string) (s startup, found bool) {
	text, err := os.ReadFile(filepath.Join(dataDir, startupFile))
	found = err == nil && json.Unmarshal(text, &s) == nil && s.Format == startupFormat
	return s, found
}

func forgetStartup(dataDir string) error { return os.RemoveAll(filepath.Join(dataDir, startupFile)) }
