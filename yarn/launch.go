package yarn

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/hadoop/credentials"
)

var (
	envNamePattern  = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	fileNamePattern = lazy.Regexp(`^\.?[A-Za-z0-9_][A-Za-z0-9_.+-]*$`)
	// unsafeInValue would end the double quotes that YARN puts around a value,
	// or run a command inside them.
	unsafeInValue = []string{`"`, "`", `\`, "$(", "\x00"}
)

// validate refuses what YARN's launch script would run or mangle. It only catches
// mistakes: callers must still encode any text of users.
func (l LaunchContext) validate() error {
	if strings.TrimSpace(l.Command) == "" {
		return errors.New("the launch command is empty")
	}
	if _, err := l.tokens(); err != nil {
		return fmt.Errorf("the token file %w", err)
	}
	for name, value := range l.Env {
		if !envNamePattern().MatchString(name) {
			return fmt.Errorf("environment variable name %q must match %s", name, envNamePattern())
		}
		for _, unsafe := range unsafeInValue {
			if strings.Contains(value, unsafe) {
				return fmt.Errorf("environment variable %s holds %q, which YARN does not escape: encode the value", name, unsafe)
			}
		}
	}
	for name, file := range l.Files {
		if !fileNamePattern().MatchString(name) {
			return fmt.Errorf("file name %q must match %s", name, fileNamePattern())
		}
		if u, err := url.Parse(file.URL); err != nil || u.Scheme == "" || u.RawQuery != "" {
			return fmt.Errorf("file %s: %q must be a URL with a scheme and without a query, which YARN drops", name, file.URL)
		}
	}
	return nil
}

func (l LaunchContext) tokens() (map[string]credentials.Token, error) {
	if l.TokenFile == nil {
		return nil, nil
	}
	file, err := credentials.Parse(l.TokenFile)
	return file.Tokens, err
}
