package configs

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/texttest"
)

func loadArgs(t *testing.T, args ...string) (Config, []string, error) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	must.Succeed(t, flags.Parse(append([]string{"--data-dir=/data"}, args...)))
	return Load(flags)
}

func loadText(t *testing.T, name, text string, args ...string) (Config, []string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
	return loadArgs(t, append(args, "--config="+path)...)
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("HEDDLE_LISTEN", "variable:1")
	t.Setenv("HEDDLE_AM_MAX_ATTEMPTS", "7")
	c, _, err := loadText(t, "c.yaml", "listen: file:1\nam: {max-attempts: 5, priority: 9}", "--listen=flag:1")
	must.Succeed(t, err)
	must.Equal(t, "the settings", []any{c.Listen, c.Service.AMMaxAttempts, c.Service.AMPriority}, []any{"flag:1", 7, 9})
}

func TestEndedJobsStayAMonthExceptUnderLauncherCompat(t *testing.T) {
	for _, row := range []struct {
		text string
		want time.Duration
	}{
		{"auth: token", 30 * 24 * time.Hour},
		{"launcher-compat: true", 12 * time.Hour},
		{"{launcher-compat: true, service: {retain-completed: 30d}}", 30 * 24 * time.Hour},
	} {
		c, _, err := loadText(t, "c.yaml", row.text)
		must.Succeed(t, err)
		must.Equal(t, row.text, c.Service.RetainCompleted, row.want)
	}
}

func TestOrdinaryVariationsReadAsTheCleanFile(t *testing.T) {
	const clean = "auth: header\nzookeeper: [a:2181, b:2181]\nnode-memory-mb: 8192\nacl:\n  enable: true\nservice:\n  retain-completed: 24h\n"
	want, _, err := loadText(t, "c.yaml", clean)
	if err != nil || want.Auth != AuthHeader || len(want.ZooKeeper) != 2 || want.Embedded.Nodes[0].MemoryMB != 8192 ||
		!want.ACL.Enable || want.Service.RetainCompleted != 24*time.Hour {
		t.Fatalf("got %+v, %v", want, err)
	}
	variants := texttest.Marked(clean)
	variants["JSON"] = `{"auth": "header", "zookeeper": "a,b", "nodeMemoryMb": 8192, "acl.enable": true, "service": {"retainCompleted": 86400}}`
	for from, to := range map[string]string{
		"\n": " \r\n", "header": "Header", "8192": `"8 GiB"`, "true": "yes", "24h": "1d", "node-memory-mb": "NODE_MEMORY_MB", "[a:2181, b:2181]": "a:2181, b",
	} {
		variants[to] = strings.ReplaceAll(clean, from, to)
	}
	for name, text := range variants {
		if got, notes, err := loadText(t, "c.yaml", text); err != nil || len(notes) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v, %v", name, got, notes, err)
		}
	}
}

func TestATimeReadsAlikeInEveryLayer(t *testing.T) {
	for _, text := range []string{"1h30", "01:30:00", "1:30:00", "0-01:30", "90 min", "05400"} {
		t.Setenv("HEDDLE_AM_STARVED_AFTER", text)
		file := "amGangAllocationTimeoutSec: " + text + "\namRmResyncNmExpiryBufferSec: " + text + "\nquarantine: {duration: " + text + "}"
		c, _, err := loadText(t, "frameworklauncher.yml", file, "--idle-exit="+text)
		must.Succeed(t, err)
		buffer := time.Duration(c.LauncherView()[expiryBufferKey].(int)) * time.Second
		got := []time.Duration{c.IdleExit, c.Master.StarvedAfter, c.Master.QuarantineFor, c.Master.GangTimeout, buffer}
		must.Equal(t, text+" in each layer", got, slices.Repeat([]time.Duration{90 * time.Minute}, len(got)))
	}
}

func TestEveryMistakeIsNamedWithItsLine(t *testing.T) {
	_, _, err := loadText(t, "c.yaml", "auth: none\nlisen: x:1\nam:\n  max-attempts: 2.5\n  gang-timeout: soon\n", "--nodes=0")
	must.Contain(t, fmt.Sprint(err), `:1: auth is "none", but must be one of token, header`,
		`:4: am.max-attempts is "2.5"`, `:5: am.gang-timeout is "soon"`, `--nodes is "0"`, `:2: "lisen" is unknown; did you mean listen?`)
}

func TestAFrameworkLauncherFile(t *testing.T) {
	text := `!!com.microsoft.frameworklauncher.common.model.LauncherConfiguration
zkConnectString: zk1:2181,zk2:2181/pai
zkRootDir: /Launcher
webServerBindHost: 0.0.0.0
webServerAddress: http://master:9087
webServerAclEnable: true
rootAdminUsers: [{name: root}]
frameworkCompletedRetainSec: 2592000
amGangAllocationTimeoutSec: 1100
amRmResyncFrequency: 3
`
	for key := range retiredKeys {
		text += key + ": 20\n"
	}
	c, notes, err := loadText(t, "frameworklauncher.yml", text)
	must.Succeed(t, err)
	got := []any{c.Master.Compat, c.ZooKeeper, c.ZooKeeperRoot, c.Listen, c.AdvertiseURL, c.ACL, c.Service.RetainCompleted, c.Master.GangTimeout, c.Master.ResyncInterval}
	want := []any{true, []string{"zk1:2181", "zk2:2181"}, "/pai/Launcher", "0.0.0.0:9087", "http://master:9087", ACL{Enable: true, RootAdmins: []string{"root"}},
		30 * 24 * time.Hour, 1100 * time.Second, 220 * time.Second}
	must.Equal(t, "the settings", got, want)
	for key := range retiredKeys {
		must.Contain(t, strings.Join(notes, "\n"), key+" has no meaning here: ")
	}
	if view := c.LauncherView(); len(notes) != len(retiredKeys) || view["amGangAllocationTimeoutSec"] != 1100 || len(view) != len(allLauncherKeys) {
		t.Errorf("the notes are %q, and the view is %v", notes, view)
	}
}

func TestTheExampleFilesLoadWithoutANote(t *testing.T) {
	commented := regexp.MustCompile(`(?m)^# ([a-z-]+:( \S+)?|  - .*)$`)
	for _, name := range []string{"heddle.yaml", "hadoop.yaml"} {
		text, _ := os.ReadFile(name)
		if _, notes, err := loadArgs(t, "--config="+name); err != nil || len(notes) > 0 {
			t.Errorf("%s: %v, %v", name, notes, err)
		}
		// The files that these settings name do not exist, so only the keys can be checked.
		if _, _, err := loadText(t, name, commented.ReplaceAllString(string(text), "$1")); strings.Contains(fmt.Sprint(err), "is unknown") || !commented.Match(text) {
			t.Errorf("%s, uncommented: %v", name, err)
		}
	}
	text := must.Get(os.ReadFile("fair-scheduler.xml"))(t)
	must.Match(t, "the warnings of fair-scheduler.xml", must.Get(allocfile.Parse(text))(t).Warnings, nil)
}

func TestTheReferenceListsEverySettingWithItsDefault(t *testing.T) {
	page := must.Get(os.ReadFile("../docs/reference/configuration.md"))(t)
	type row struct{ flag, standard string }
	rows := map[string]row{}
	for _, match := range regexp.MustCompile("(?m)^\\| `(--)?([a-z.-]+)` \\| (?:`([^`]*)`)?").FindAllStringSubmatch(string(page), -1) {
		rows[match[2]] = row{match[1], match[3]}
	}
	for _, s := range (&draft{Config: Default()}).settings() {
		listed, found := rows[s.key]
		delete(rows, s.key)
		if standard := s.value.show(); !found || (listed.flag != "") != (s.usage != "") {
			t.Errorf("docs/reference/configuration.md needs a row for %s, with -- if it is a flag", s.key)
		} else if listed.standard != "" && (s.value.set(input{words: []string{listed.standard}}) != nil || s.value.show() != standard) {
			t.Errorf("docs/reference/configuration.md gives %s the default %s, but it is %s", s.key, listed.standard, standard)
		}
	}
	must.Match(t, "rows of docs/reference/configuration.md that are no setting", rows, nil)
}

func FuzzConfigFile(f *testing.F) {
	f.Add("nodes: [{gpus: 2}]\nam: {gang-timeout: 1d}")
	f.Add("webServerAddress: http://a:1\nrootAdminUsers: [{name: a}]\namRmResyncFrequency: 2")
	f.Fuzz(func(t *testing.T, text string) {
		settings := (&draft{Config: Default()}).settings()
		read := &file{path: "f", keys: keysOf(settings), entries: map[string]entry{}}
		if read.parse([]byte(text)) != nil {
			return
		}
		for _, s := range settings {
			if given, ok := read.entries[s.key]; ok {
				if err := given.apply(s.value); err != nil && !strings.HasPrefix(err.Error(), "f:") {
					t.Errorf("the error does not name the file: %v", err)
				}
			}
		}
	})
}
