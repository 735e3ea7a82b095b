package syntax

import (
	"strconv"
	"strings"
)

// ParseInteger reads a whole number such as 10, 1_000, 0x1F, 0o17 or 0b101. A
// leading zero does not mean octal, so 010 is ten. Its errors are strconv's.
func ParseInteger(text string) (int64, error) {
	digits := strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	if strings.ContainsAny(digits, "xXoObB") {
		return strconv.ParseInt(digits, 0, 64)
	}
	return strconv.ParseInt(digits, 10, 64)
}
