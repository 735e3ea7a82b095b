package client

import (
	"context"

	"github.com/heddle/heddle/framework"
)

// Stacks reads those of a running framework's Python processes, which do not notice.
func (c *Client) Stacks(ctx context.Context, name string) (framework.Stacks, error) {
	return get[framework.Stacks](ctx, c, frameworkPath(name)+"/Stacks", nil)
}
