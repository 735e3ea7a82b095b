package configs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/heddle/heddle/framework"
)

const (
	configKey      = "config"
	variablePrefix = "HEDDLE_"
	exitSpecName   = "user-container-exit-spec.yml"
)

var variableSpelling = strings.NewReplacer("-", "_", ".", "_")

// AddFlags declares the flags of the named settings or, given no names, every
// flag and --config. Their values are checked by Load.
func AddFlags(flags *pflag.FlagSet, names ...string) {
	wanted := func(key string) bool { return len(names) == 0 || slices.Contains(names, key) }
	if wanted(configKey) {
		flags.Var(&flagText{placeholder: "FILE"}, configKey, "config file: Heddle's own, or a frameworklauncher.yml")
	}
	for _, setting := range (&draft{Config: Default()}).settings() {
		switch shown := setting.value.show(); {
		case setting.usage == "" || !wanted(setting.key):
		case setting.value.placeholder == switchPlaceholder:
			flags.Bool(setting.key, false, setting.usage)
		case shown == "0s":
			flags.Var(&flagText{"", setting.value.placeholder}, setting.key, setting.usage)
		default:
			flags.Var(&flagText{shown, setting.value.placeholder}, setting.key, setting.usage)
		}
	}
}

// flagText is a flag whose usage names its kind of value.
type flagText struct{ text, placeholder string }

func (f *flagText) Set(text string) error { f.text = text; return nil }
func (f *flagText) String() string        { return f.text }
func (f *flagText) Type() string          { return f.placeholder }

// Load reads the flags that AddFlags declared, the environment and the file that
// --config or HEDDLE_CONFIG names. The error lists every bad value. The notes,
// which come either way, tell of a frameworklauncher.yml's keys that were ignored.
func Load(flags *pflag.FlagSet) (config Config, notes []string, err error) {
	layers := viper.New()
	layers.SetEnvPrefix("heddle")
	layers.SetEnvKeyReplacer(variableSpelling)
	layers.AutomaticEnv()
	if err := layers.BindPFlags(flags); err != nil {
		return Config{}, nil, err
	}

	d := &draft{Config: Default()}
	f, err := readFile(layers.GetString(configKey), keysOf(d.settings()))
	if err != nil {
		return Config{}, nil, err
	}
	fromFile := map[string]any{}
	for key, given := range f.entries {
		fromFile[key] = given
	}
	if err := layers.MergeConfigMap(fromFile); err != nil {
		return Config{}, nil, err
	}

	for _, setting := range d.settings() {
		if layers.IsSet(setting.key) {
			f.problems = append(f.problems, effectiveEntry(layers, flags, setting.key).apply(setting.value))
		}
	}
	d.finish(f, layers.IsSet)
	f.problems = append(f.problems, checkVariables(os.Environ(), f.keys))
	return d.Config, f.notes, errors.Join(f.problems...)
}

// effectiveEntry is the entry of the highest layer that has the key.
func effectiveEntry(layers *viper.Viper, flags *pflag.FlagSet, key string) entry {
	if fromFile, ok := layers.Get(key).(entry); ok {
		return fromFile
	}
	origin := variableOf(key)
	if flags.Changed(key) {
		origin = "--" + key
	}
	return entry{input{words: []string{layers.GetString(key)}}, origin}
}

func variableOf(key string) string {
	return variablePrefix + strings.ToUpper(variableSpelling.Replace(key))
}

// finish works out the fields that depend on several settings.
func (d *draft) finish(f *file, isSet func(key string) bool) {
	for _, span := range d.spans() {
		// When the two bounds cross, one that was left at its default gives way.
		switch {
		case *span.min <= *span.max:
		case !isSet(span.maxKey):
			*span.max = *span.min
		case !isSet(span.minKey):
			*span.min = *span.max
		default:
			f.problems = append(f.problems, fmt.Errorf("%s (%v) is more than %s (%v)", span.minKey, *span.min, span.maxKey, *span.max))
		}
	}
	if d.Master.Compat && !isSet("service.retain-completed") {
		d.Service.RetainCompleted = 12 * time.Hour // FrameworkLauncher's.
	}
	d.Embedded.Nodes = d.nodes(f.nodes)
	d.moveChrootToRoot()
	security, securityErr := d.zooKeeper.load()
	d.ZooKeeperSecurity = security
	d.ZooKeeperSecretFile = d.zooKeeper.secretFile
	f.problems = append(f.problems, d.readExitSpec(f), d.TLS.check(), d.Kerberos.check(d.YARN), securityErr)
	if d.DataDir == "" {
		f.problems = append(f.problems, errors.New("there is no data folder: give --data-dir, or set HOME"))
	}
}

// moveChrootToRoot honours Java's connect strings, such as zk1:2181,zk2:2181/team.
func (d *draft) moveChrootToRoot() {
	chroot := ""
	for i, server := range d.ZooKeeper {
		if address, suffix, found := strings.Cut(server, "/"); found {
			d.ZooKeeper[i] = address
			chroot = suffix
		}
	}
	d.ZooKeeperRoot = path.Join("/", chroot, d.ZooKeeperRoot)
}

// readExitSpec reads the named spec, or else the one beside the config file.
func (d *draft) readExitSpec(f *file) error {
	name := d.exitSpecFile
	if name == "" && f.path == "" {
		return nil
	}
	if name == "" {
		name = filepath.Join(filepath.Dir(f.path), exitSpecName)
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	data, err := ReadDocument(name)
	if err != nil {
		return fmt.Errorf("read the exit spec: %w", err)
	}
	decode := framework.DecodeStrict[framework.ExitSpecFile]
	if d.Master.Compat {
		decode = framework.Decode[framework.ExitSpecFile]
	}
	spec, warnings, err := decode(data, framework.AnyFormat)
	for _, warning := range warnings {
		f.notes = append(f.notes, warning.In(name))
	}
	problems, _ := errors.AsType[framework.Problems](err)
	for _, problem := range problems {
		f.problems = append(f.problems, errors.New(problem.In(name)))
	}
	d.Master.ExitSpec = spec.Spec
	return nil
}
