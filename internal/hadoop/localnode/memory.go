package localnode

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// Hadoop's settings for virtual memory, which it checks unless told otherwise.
const (
	virtualCheckKey     = "yarn.nodemanager.vmem-check-enabled"
	virtualRatioKey     = "yarn.nodemanager.vmem-pmem-ratio"
	defaultVirtualRatio = 2.1
)

// VirtualMemoryRatio is how many times its memory a container may map, or 0 if the node does not check.
func VirtualMemoryRatio(ctx context.Context, web protocol.NodeWeb, user string) float64 {
	site := ReadSettings()
	setting := func(key string) string {
		value, _ := ask(ctx, web, user, func(ctx context.Context, client *yarn.Client, node string) (string, error) {
			return client.NodeConf(ctx, node, key)
		}) // The site's files are the next best.
		return cmp.Or(value, site(key))
	}
	if strings.EqualFold(setting(virtualCheckKey), "false") {
		return 0
	}
	ratio, err := strconv.ParseFloat(setting(virtualRatioKey), 64)
	if err != nil {
		return defaultVirtualRatio
	}
	return ratio
}
