package framework

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

var memoryPattern = lazy.Regexp(`^(?i)(\d+)$|^(\d+(?:\.\d+)?|\.\d+)\s*([KMGT])I?B?$`)

// ParseMemoryMB reads a number of MB, or a size with a unit such as "8Gi",
// "512 MiB" or "1.5G". Every unit is a power of 1024, as YARN's MB is. A size is
// rounded up to whole MB.
func ParseMemoryMB(text string) (int, error) {
	match := memoryPattern().FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%.80q is not a size such as 2048 (MB), 512Mi or 8Gi", text)
	}
	size, _ := strconv.ParseFloat(match[1]+match[2], 64) // an overflow gives +Inf
	if unit := match[3]; unit != "" {
		size = math.Ceil(math.Ldexp(size, 10*(strings.Index("KMGT", unit)-1)))
	}
	if size > math.MaxInt32 {
		return 0, fmt.Errorf("%.80q is more than %d MB", text, math.MaxInt32)
	}
	return int(size), nil
}
