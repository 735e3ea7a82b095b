package configs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/syntax"
)

// protectiveKeys begin the keys that leave a server more open if they are not read.
var protectiveKeys = []string{"tls-", "acl.", "zookeeper-secret", "zookeeper-tls", "zookeeper-ca", "zookeeper-cert", "zookeeper-key", "webServerAcl"}

func isProtective(key string) bool {
	return slices.ContainsFunc(protectiveKeys, func(start string) bool { return strings.HasPrefix(key, start) })
}

// isExtension reports whether a key is the file's own, such as one that holds an anchor.
func isExtension(key string) bool { return strings.HasPrefix(key, "x-") }

// unknown refuses a key. One that was ignored could be the one that closes the server.
func (f *file) unknown(written string, line int, known []string) {
	if key := launcherKey(written); key != "" && !f.launcher {
		f.fail(line, "%s is FrameworkLauncher's key; write %s, or name the file frameworklauncher.yml", key, cmp.Or(launcherKeys[key], "Heddle's own"))
		return
	}
	if end := strings.IndexAny(written, ":="); end >= 0 { // What follows may be a secret.
		f.fail(line, "%.100q needs a colon and a space before its value", written[:end])
		return
	}
	// A key may be right, and only in the wrong section.
	_, inner, _ := strings.Cut(written, ".")
	nearest := syntax.Nearest(written, known)
	if at := findKey(known, inner); at >= 0 {
		nearest = known[at]
	}
	// Or it may be the first word of some keys, taken for a section.
	if at := slices.IndexFunc(known, func(key string) bool { return strings.HasPrefix(key, strings.ToLower(written)+"-") }); at >= 0 {
		nearest = cmp.Or(nearest, known[at])
	}
	if nearest == "" {
		f.fail(line, "%.100q is unknown; docs/reference/configuration.md lists the keys", written)
		return
	}
	f.fail(line, "%.100q is unknown; did you mean %s?", written, nearest)
}

// unknownToLauncher passes over a key that some build of FrameworkLauncher may have had.
// None of those had a dash or a dot.
func (f *file) unknownToLauncher(member syntax.Member) {
	known := slices.Concat(allLauncherKeys, f.keys)
	switch nearest := syntax.Nearest(member.Key, known); {
	case isExtension(member.Key):
	case isProtective(nearest) || strings.ContainsAny(member.Key, "-.:="):
		f.unknown(member.Key, member.Line, known)
	case nearest == "":
		f.note(member.Line, "%.100q is unknown and ignored", member.Key)
	default:
		f.note(member.Line, "%.100q is unknown and ignored; did you mean %s?", member.Key, nearest)
	}
}

// clientKeys are the settings of commands, which share the variables' prefix.
var clientKeys = []string{"ca-file", "token-file"}

// checkVariables refuses the variables that are close to a protective setting's. It cannot
// refuse all unknown ones: tasks, users and Kubernetes give others the same prefix.
func checkVariables(environment, keys []string) error {
	const slip = 2
	known := slices.Concat(keys, clientKeys)
	var problems []error
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		written, ours := strings.CutPrefix(name, variablePrefix)
		if !ours || value == "" || strings.Contains(name, "_PORT") || strings.Contains(name, "_SERVICE_") {
			continue
		}
		nearest := syntax.Nearest(written, known)
		if !isProtective(nearest) || variableOf(nearest) == name {
			continue
		}
		// Nearest also offers a key that merely holds the word, as tls-key-file does HEDDLE_KEY.
		meant, given := syntax.Fold(nearest), syntax.Fold(written)
		if strings.HasPrefix(meant, given) || len(given) >= len(meant)-slip {
			problems = append(problems, fmt.Errorf("the variable %s is unknown; did you mean %s?", name, variableOf(nearest)))
		}
	}
	return errors.Join(problems...)
}
