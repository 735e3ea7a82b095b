package cli

import (
	"os"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/framework"
)

// setVariables applies --env and --secret, which override a file's variables of either kind.
// A secret that has no value in the file gets that of the caller's variable, if there is one.
func (f *jobFlags) setVariables(descriptor *framework.Descriptor) error {
	plain := map[string]bool{}
	for _, text := range f.env {
		name, value, err := readVariable("--env", text)
		if err != nil {
			return err
		}
		unsetVariable(descriptor, name)
		setVariable(descriptor, name, value)
		plain[name] = true
	}
	var fromFile []string
	for name, secret := range descriptor.Secrets {
		if _, set := os.LookupEnv(name); set && secret.Withheld {
			fromFile = append(fromFile, name)
		}
	}
	for _, text := range append(fromFile, f.secrets...) {
		name, value, err := readVariable("--secret", text)
		if err != nil {
			return err
		}
		if plain[name] {
			return invalid("%s is given with both --env and --secret; remove one", name)
		}
		unsetVariable(descriptor, name)
		if descriptor.Secrets == nil {
			descriptor.Secrets = framework.Secrets{}
		}
		descriptor.Secrets[name] = framework.Secret{Value: value}
	}
	return nil
}

// readVariable reads NAME=VALUE, or the name of one of the caller's variables.
func readVariable(flag, text string) (name, value string, err error) {
	name, value, given := strings.Cut(text, "=")
	if !given {
		value, given = os.LookupEnv(name)
	}
	switch {
	case !given:
		return "", "", invalid("%s %s: you have no such variable; write %[2]s=VALUE", flag, name)
	case !utf8.ValidString(value):
		return "", "", invalid("%s %s: the value must be UTF-8", flag, name)
	}
	return name, value, nil
}

func setVariable(descriptor *framework.Descriptor, name, value string) {
	if descriptor.Env == nil {
		descriptor.Env = map[string]string{}
	}
	descriptor.Env[name] = value
}

func unsetVariable(descriptor *framework.Descriptor, name string) {
	delete(descriptor.Env, name)
	delete(descriptor.Secrets, name)
	for _, role := range descriptor.TaskRoles {
		delete(role.TaskService.Env, name)
	}
}
