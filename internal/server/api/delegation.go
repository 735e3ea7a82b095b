package api

import (
	"context"

	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/protocol"
)

// grantTokens gives a live container the Hadoop tokens of its framework's user.
func (a *API) grantTokens(c *call) error {
	if _, err := a.callersFramework(c); err != nil {
		return err
	}
	if a.config.Issuer == nil {
		return notFound.errorf("this server is not logged in to Kerberos")
	}
	defer c.limitReading()()
	protocol.Serve(protocol.AppSecret(a.config.Service.ClusterKey(), c.container.ApplicationID),
		func(_ context.Context, _ string, request delegation.Request) (delegation.Grant, error) {
			return a.config.Issuer.Grant(c.ctx, c.container, request)
		})(c.writer, c.request)
	return nil
}
