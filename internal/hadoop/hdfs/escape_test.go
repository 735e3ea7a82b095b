package hdfs

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
)

func TestOnlyNamesThatHDFSRefusesAreEscaped(t *testing.T) {
	for name, want := range map[string]string{
		"model.pt": "model.pt", "naïve 100%": "naïve 100%", "a%20b": "a%20b", "%C3%A9": "%C3%A9",
		"12:30": "12%3A30", "12%3A30": "12%253A30", "\xff%": "%FF%25", ".snapshot": "%2Esnapshot",
	} {
		must.Equal(t, name, escapeName(name), want)
	}
}

func TestEscapingCanBeUndone(t *testing.T) {
	parts := rapid.SampledFrom([]string{"%", "25", "3A", "3a", ":", "\xff", "FF", "\xc3", "\xa9", "C3", "A9", "2E", "2F", ".", "snapshot", "\uFFFD"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(parts, 1, 6).Draw(t, "parts"), "")
		stored := escapeName(name)
		must.Equal(t, "the name, there and back", unescapeName(stored), name)
		must.Equal(t, "HDFS takes "+stored, utf8.ValidString(stored) && !strings.Contains(stored, ":") && stored != ".snapshot", true)
	})
}
