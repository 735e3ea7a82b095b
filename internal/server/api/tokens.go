package api

import (
	"errors"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

const (
	maxTokens   = 10_000
	maxTokenSec = 100 * 365 * 24 * 60 * 60
)

type tokenList struct {
	Tokens []client.Token `json:"tokens"`
}

func decodeTokenRequest(c *call) (request client.TokenRequest, err error) {
	if err := c.decodeStrictly(&request, `{"user": "alice", "description": "text", "durationSec": 86400}`); err != nil {
		return request, err
	}
	switch err := framework.CheckName(request.User); {
	case err != nil:
		return request, badRequest.errorf("user: %v", err)
	case len(request.Description) > maxReasonBytes:
		return request, badRequest.errorf("description: has %d bytes; the limit is %d", len(request.Description), maxReasonBytes)
	case request.DurationSec < 0 || request.DurationSec > maxTokenSec:
		return request, badRequest.errorf("durationSec: is %d, must be from 0 (until revoked) to %d", request.DurationSec, maxTokenSec)
	}
	return request, nil
}

// isTokenAdmin is isAdmin, but refuses to manage tokens under --auth header. Anyone can
// claim to be an admin there, and a token issued so would work on every server of the
// store that has --auth token.
func (a *API) isTokenAdmin(c *call) (bool, error) {
	if a.trustsAnyone() {
		return false, badRequest.errorf("this server has --auth header; personal tokens need --auth token")
	}
	return a.isAdmin(c)
}

func (a *API) issueToken(c *call, request client.TokenRequest) (client.IssuedToken, error) {
	existing, err := a.listTokens(c)
	if err != nil {
		return client.IssuedToken{}, err
	}
	if len(existing.Tokens) >= maxTokens {
		return client.IssuedToken{}, throttled.errorf("there are %d tokens, which is the limit; revoke some", maxTokens)
	}
	issued, err := a.tokens.issue(c.ctx, request)
	if err != nil {
		return issued, err
	}
	a.logToken(c, issued.Token).Info("Issued a token")
	if _, err := a.accountFor(request.User); err != nil {
		c.warn("the token's jobs will be refused: %v", err)
	}
	return issued, nil
}

func (a *API) listTokens(c *call) (tokenList, error) {
	admin, err := a.isTokenAdmin(c)
	if err != nil {
		return tokenList{}, err
	}
	tokens, err := a.tokens.list(c.ctx)
	return tokenList{slices.DeleteFunc(tokens, func(token client.Token) bool { return !admin && token.User != c.user })}, err
}

// revokeToken refuses an unknown id, so that a typing mistake is not taken for a revocation.
func (a *API) revokeToken(c *call) error {
	admin, err := a.isTokenAdmin(c)
	if err != nil {
		return err
	}
	record, err := a.tokens.get(c.ctx, c.request.PathValue("id"))
	if errors.Is(err, errNoToken) || err == nil && !admin && record.User != c.user {
		// The id is not repeated, in case it is the secret itself.
		return notFound.errorf("user %s has no token of that id to revoke", c.user)
	} else if err != nil {
		return err
	}
	err = a.tokens.remove(c.ctx, record)
	if err == nil {
		a.logToken(c, record.Token).Info("Revoked a token")
	}
	return err
}

func (a *API) logToken(c *call, token client.Token) logrus.FieldLogger {
	return a.config.Log.WithFields(logrus.Fields{"id": token.ID, "user": token.User, "by": shorten(c.user, 256)})
}
