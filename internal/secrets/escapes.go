package secrets

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"
)

// escapedForms are the ways in which programs commonly print a value. Most values have letters
// and digits only, and all their forms are then the same.
func escapedForms(value string) []string {
	inURL := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	inJSON := jsonEscaped(value, false)
	forms := []string{inURL, url.QueryEscape(value), url.PathEscape(value), inJSON, jsonEscaped(value, true), asASCII(inJSON)}
	for _, keep := range urlKeepers {
		forms = append(forms, keep.Replace(inURL))
	}
	for _, quoter := range quoters {
		forms = append(forms, quoter.Replace(value))
	}
	return forms
}

// urlKeepers undo the escapes that some encoders do not make.
var urlKeepers = []*strings.Replacer{
	strings.NewReplacer("%2F", "/"), // Python's quote
	strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*"), // JavaScript's encodeURIComponent
}

var quoters = []*strings.Replacer{
	strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`),            // Python's repr
	strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, `'`, `\'`), // the same with both kinds of quote, and bash's $'…'
	strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`"),              // export -p
	strings.NewReplacer(`'`, `'\''`),                                              // set -x
	strings.NewReplacer(`'`, `'"'"'`),                                             // Python's shlex.quote
}

func jsonEscaped(value string, forHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(forHTML)
	_ = encoder.Encode(value) // A string always encodes.
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}

// asASCII escapes what Python's json.dumps does and Go's encoder does not.
func asASCII(inJSON string) string {
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(inJSON)) {
		if unit <= unicode.MaxASCII {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}
