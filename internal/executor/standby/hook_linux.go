package standby

import (
	"embed"
	"path"
	"strings"

	"github.com/heddle/heddle/internal/runtimes/pyhooks"
)

// hookFile is the module that a starting Python runs. It loads the others.
const hookFile = "hook.py"

//go:embed python/*.py
var modules embed.FS

// install has each Python of the environment call the pool, whose socket has the hook's name.
func (p *Pool) install(env map[string]string) error {
	files, err := modules.ReadDir("python")
	if err != nil {
		return err
	}
	for _, file := range files {
		source, err := modules.ReadFile(path.Join("python", file.Name()))
		if err != nil {
			return err
		}
		if file.Name() == hookFile {
			err = pyhooks.Install(p.PrivateDir, env, p.name, source)
		} else {
			err = pyhooks.Write(p.PrivateDir, strings.TrimSuffix(file.Name(), ".py"), source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
