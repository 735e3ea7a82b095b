package secrets

import (
	"encoding/json"
	"fmt"
	"math"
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
	for _, quoter := range stringLiterals {
		literal := quoter.Replace(value)
		// Beyond ASCII: as it is, in Python's ascii() and its bytes, and in bash where the locale is C.
		forms = append(forms, literal, escapeRunes(literal), escapeBytes(literal, `\x%02x`), escapeBytes(literal, `\%03o`))
	}
	return forms
}

// urlKeepers undo the escapes that some encoders do not make.
var urlKeepers = []*strings.Replacer{
	strings.NewReplacer("%2F", "/"), // Python's quote
	strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*"), // JavaScript's encodeURIComponent
}

var stringLiterals = []*strings.Replacer{
	strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`),            // Python's repr
	strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, `'`, `\'`), // the same with both kinds of quote, and bash's $'…'
}

var quoters = []*strings.Replacer{
	backslashing("\\\"$`"),                                             // export -p
	strings.NewReplacer(`'`, `'\''`),                                   // set -x
	strings.NewReplacer(`'`, `'"'"'`),                                  // Python's shlex.quote
	backslashing(" !\"$&'()*,;<>?[\\]^`{|}", ":~", `:\~`, "=~", `=\~`), // printf %q
}

// backslashing puts a backslash before each of the characters, and makes the other replacements.
func backslashing(characters string, pairs ...string) *strings.Replacer {
	for _, character := range characters {
		pairs = append(pairs, string(character), `\`+string(character))
	}
	return strings.NewReplacer(pairs...)
}

func escapeBytes(text, format string) string {
	var ascii strings.Builder
	for _, b := range []byte(text) {
		if b <= unicode.MaxASCII {
			ascii.WriteByte(b)
		} else {
			fmt.Fprintf(&ascii, format, b)
		}
	}
	return ascii.String()
}

func escapeRunes(text string) string {
	var ascii strings.Builder
	for _, r := range text {
		switch {
		case r <= unicode.MaxASCII:
			ascii.WriteRune(r)
		case r <= unicode.MaxLatin1:
			fmt.Fprintf(&ascii, `\x%02x`, r)
		case r <= math.MaxUint16:
			fmt.Fprintf(&ascii, `\u%04x`, r)
		default:
			fmt.Fprintf(&ascii, `\U%08x`, r)
		}
	}
	return ascii.String()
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
