package configs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
)

// input is what a flag, a variable or a file gives for a setting.
type input struct {
	// words has one element, unless a file gave a list.
	words []string
	// dir is what a relative path is relative to. Empty is the working directory.
	dir string
}

// value reads one setting into its field of a Config. An error completes the
// sentence `SETTING is "x", but ...`.
type value struct {
	set  func(input) error
	show func() string
	// placeholder names the value in a flag's usage.
	placeholder string
}

func single[T any](target *T, placeholder string, parse func(string) (T, error)) value {
	set := func(in input) error {
		if len(in.words) != 1 {
			return errors.New("must be one value, not a list")
		}
		parsed, err := parse(strings.TrimSpace(in.words[0]))
		if err == nil {
			*target = parsed
		}
		return err
	}
	return value{set, func() string { return fmt.Sprint(*target) }, placeholder}
}

// several reads a list. Its elements may also be separated by commas.
func several(target *[]string, placeholder string, parse func(string) (string, error)) value {
	set := func(in input) error {
		*target = nil
		for _, word := range strings.FieldsFunc(strings.Join(in.words, ","), func(char rune) bool { return char == ',' || char == ' ' }) {
			parsed, err := parse(word)
			if err != nil {
				return err
			}
			*target = append(*target, parsed)
		}
		return nil
	}
	return value{set, func() string { return strings.Join(*target, ",") }, placeholder}
}

func verbatim(target *string) value {
	return single(target, "TEXT", func(word string) (string, error) { return word, nil })
}

func choice(target *string, names ...string) value {
	return single(target, strings.Join(names, "|"), func(word string) (string, error) {
		word = strings.ToLower(word)
		if !slices.Contains(names, word) {
			return "", fmt.Errorf("must be one of %s", strings.Join(names, ", "))
		}
		return word, nil
	})
}

const switchPlaceholder = "BOOL"

func boolean(target *bool) value {
	return single(target, switchPlaceholder, func(word string) (bool, error) {
		switch strings.ToLower(word) {
		case "true", "yes", "y", "on", "1":
			return true, nil
		case "false", "no", "n", "off", "0":
			return false, nil
		}
		return false, errors.New("must be true or false")
	})
}

const unbounded = math.MaxInt32

func number[T int | float64](target *T, least, most T) value {
	return single(target, "N", func(word string) (T, error) {
		parsed, err := strconv.ParseFloat(strings.ReplaceAll(word, "_", ""), 64)
		if err == nil && parsed >= float64(least) && parsed <= float64(most) && float64(T(parsed)) == parsed {
			return T(parsed), nil
		}
		kind := "a number"
		if _, whole := any(least).(int); whole {
			kind = "a whole number"
		}
		return 0, fmt.Errorf("must be %s from %.10g to %.10g", kind, float64(least), float64(most))
	})
}

// megabytes stores a size in units of which perMB make one MB.
func megabytes(target *int64, perMB int64) value {
	size := single(target, "MB", func(word string) (int64, error) {
		parsed, err := framework.ParseMemoryMB(word)
		if err != nil || parsed < 1 {
			return 0, errors.New("must be a number of MB above 0, or a size such as 8Gi")
		}
		return int64(parsed) * perMB, nil
	})
	size.show = func() string { return strconv.FormatInt(*target/perMB, 10) }
	return size
}

func duration(target *time.Duration, least time.Duration) value {
	return single(target, "TIME", func(word string) (time.Duration, error) {
		parsed, err := syntax.ParseDuration(word)
		if err == nil && parsed < least {
			return 0, fmt.Errorf("must be a time of at least %v", least)
		}
		return parsed, err
	})
}

// localPath makes a path absolute, and expands a leading ~ as a shell would have.
func localPath(target *string, placeholder string) value {
	plain := verbatim(target)
	set := func(in input) (err error) {
		if err := plain.set(in); err != nil || *target == "" {
			return err
		}
		if *target == "~" || strings.HasPrefix(*target, "~/") {
			home, err := os.UserHomeDir()
			if err != nil {
				return errors.New("there is no home folder")
			}
			*target = home + (*target)[1:]
		}
		if !filepath.IsAbs(*target) {
			*target = filepath.Join(in.dir, *target)
		}
		*target, err = filepath.Abs(*target)
		return err
	}
	return value{set, plain.show, placeholder}
}

func rootPath(target *string) value {
	return single(target, "PATH", func(word string) (string, error) {
		if !path.IsAbs(word) || path.Clean(word) == "/" {
			return "", errors.New("must be an absolute path below /, such as /heddle")
		}
		return path.Clean(word), nil
	})
}

func patterns(target *[]string) value {
	set := func(in input) error {
		for _, word := range in.words {
			if _, err := regexp.Compile(word); err != nil || word == "" {
				return fmt.Errorf("%q is not a regular expression that names a fault", word)
			}
		}
		*target = in.words
		return nil
	}
	return value{set, func() string { return strings.Join(*target, "\n") }, "REGEXP"}
}

// optional lets the empty text through, which unsets a setting.
func optional(parse func(string) (string, error)) func(string) (string, error) {
	return func(word string) (string, error) {
		if word == "" {
			return "", nil
		}
		return parse(word)
	}
}

func parseHostPort(word string) (string, error) {
	_, port, splitErr := net.SplitHostPort(word)
	if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
		return "", errors.New("must be HOST:PORT, such as 127.0.0.1:9086")
	}
	return word, nil
}

// parseZooKeeper takes HOST[:PORT][/CHROOT].
func parseZooKeeper(word string) (string, error) {
	address, err := url.Parse("zk://" + word)
	if err != nil || address.Hostname() == "" || strings.Contains(word, "://") {
		return "", errors.New("must list HOST:PORT pairs, such as zk1:2181,zk2:2181")
	}
	hostPort, err := parseHostPort(net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "2181")))
	return hostPort + address.Path, err
}

// urlParser takes URLs of the given schemes. The first is the default.
func urlParser(schemes ...string) func(string) (string, error) {
	return func(word string) (string, error) {
		if !strings.Contains(word, "://") {
			word = schemes[0] + "://" + word
		}
		address, err := url.Parse(word)
		if err != nil || address.Hostname() == "" || !slices.Contains(schemes, address.Scheme) {
			return "", fmt.Errorf("must be of the form %s://HOST:PORT", schemes[0])
		}
		return strings.TrimRight(address.String(), "/"), nil
	}
}

func parseUser(word string) (string, error) { return word, framework.CheckName(word) }
