package yarn

import (
	"context"
	"net/http"
	"strings"
)

// Settings returns all that [Client.Conf] would, in one call.
func (c *Client) Settings(ctx context.Context) (map[string]string, error) {
	var reply struct{ Properties list[entry[string]] }
	if err := c.callRM(ctx, call{method: http.MethodGet, path: "/conf", reply: &reply}); err != nil {
		return nil, wrap(err, "read the cluster's settings")
	}
	settings := make(map[string]string, len(reply.Properties))
	for _, property := range reply.Properties {
		settings[property.Key] = strings.TrimSpace(property.Value)
	}
	return settings, nil
}
