package cli

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/internal/base/lazy"
)

// commandLine takes a lone argument as a line for the shell, as ssh does, and
// several as the exact arguments of a program.
func commandLine(command []string) string {
	if _, err := os.Stat(command[0]); len(command) == 1 && err != nil {
		return command[0]
	}
	return shellJoin(command)
}

var shellWord = lazy.Regexp(`^[\w@%+=:,./-]+$`)

func shellJoin(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		switch {
		case !utf8.ValidString(word):
			quoted[i] = escapeBytes(word)
		case !shellWord().MatchString(word):
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// escapeBytes writes any word in ASCII, for bash to restore.
func escapeBytes(word string) string {
	var escaped strings.Builder
	for _, b := range []byte(word) {
		if shellWord().Match([]byte{b}) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, `\x%02x`, b)
		}
	}
	return "$'" + escaped.String() + "'"
}

func withRandomEnd(name string) string { return name + "-" + strings.ToLower(rand.Text()[:5]) }

var notInName = lazy.Regexp(`[^A-Za-z0-9._-]+`)

// nameOfFile is a file's base name, made fit to name a job.
func nameOfFile(path string) string {
	return nameOf(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
}

func nameOf(text string) string {
	name := strings.Trim(notInName().ReplaceAllString(text, "-"), "-.")
	return cmp.Or(name[:min(len(name), 200)], "job")
}
