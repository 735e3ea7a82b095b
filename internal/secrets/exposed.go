package secrets

import (
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
)

// minTellingBytes is the length from which a value is unlikely to be in some text by chance.
const minTellingBytes = 8

// FoundIn names the first of the secrets whose value is in a text, or is "".
func FoundIn(text string, given framework.Secrets) string {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if value := strings.TrimSpace(given[name].Value); len(value) >= minTellingBytes && strings.Contains(text, value) {
			return name
		}
	}
	return ""
}
