package text

import (
	"fmt"
	"strings"
)

// Size renders a number of bytes for people, as in "1.5GiB".
func Size(bytes int64) string {
	amount, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for amount >= 1024 && len(units) > 1 {
		amount /= 1024
		units = units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + units[0]
}
