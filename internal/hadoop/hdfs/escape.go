package hdfs

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// escapeName returns the name on HDFS of one element of a local path. It is the same name,
// unless HDFS refuses that or it would be taken for the escaped form of another.
func escapeName(name string) string {
	if !mustEscape(name) {
		return name
	}
	return percentEncode(name)
}

// unescapeName undoes escapeName. A name that another program gave, such as "a%20b", stays.
func unescapeName(stored string) string {
	name, err := url.PathUnescape(stored)
	if err != nil || name == stored || percentEncode(name) != stored || !mustEscape(name) {
		return stored
	}
	return name
}

func mustEscape(name string) bool {
	return strings.Contains(name, ":") || !utf8.ValidString(name) || isSnapshotDir(name) || unescapeName(name) != name
}

func isSnapshotDir(name string) bool { return strings.EqualFold(name, ".snapshot") }

func percentEncode(name string) string {
	if isSnapshotDir(name) {
		return "%2E" + name[1:]
	}
	var encoded strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == ':' || r == '%' || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&encoded, "%%%02X", name[0])
		} else {
			encoded.WriteString(name[:size])
		}
		name = name[size:]
	}
	return encoded.String()
}
