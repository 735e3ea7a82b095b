package text

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestOtherEncodingsAreRefused(t *testing.T) {
	for saved, want := range map[string]string{
		"a\ncaf\xe9":                    "line 2: the byte 0xE9 is not UTF-8",
		"\ufeffcaf\xe9":                 "line 1: the byte 0xE9 is not UTF-8",
		"\xe9\x00":                      "UTF-16 with no byte order mark",
		"\xff\xfe\x00\x00a\x00\x00\x00": "UTF-32",
		"\x00\x00\xfe\xff\x00\x00\x00a": "UTF-32",
	} {
		must.Contain(t, fmt.Sprint(Check(Decode([]byte(saved)))), want, "save the file as UTF-8")
	}
}
