package standby

import (
	"embed"
	"path"
	"strings"

	"github.com/heddle/heddle/internal/runtimes/pyhooks"
)

// A starting Python runs these two, and the second loads the other modules.
const (
	hasteHook = "haste"
	mainHook  = "hook"
)

//go:embed python/*.py
var modules embed.FS

// install has each Python of the environment call the pool, whose socket has the hook's name.
func (p *Pool) install(env map[string]string) error {
	files, err := modules.ReadDir("python")
	if err != nil {
		return err
	}
	for _, file := range files { // They are in the order of their names.
		source, err := modules.ReadFile(path.Join("python", file.Name()))
		if err != nil {
			return err
		}
		switch name := strings.TrimSuffix(file.Name(), ".py"); name {
		case hasteHook:
			err = pyhooks.Install(p.PrivateDir, env, name, source)
		case mainHook:
			err = pyhooks.Install(p.PrivateDir, env, p.name, source)
		default:
			err = pyhooks.Write(p.PrivateDir, name, source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
