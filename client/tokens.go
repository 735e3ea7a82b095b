package client

import (
	"context"
	"net/http"
)

// TokenRequest asks for a personal token, whose holder is that user and no other.
type TokenRequest struct {
	User        string `json:"user"`
	Description string `json:"description,omitempty"`
	// DurationSec is 0 for until it is revoked.
	DurationSec int `json:"durationSec,omitempty"`
}

// Token describes a personal token.
type Token struct {
	ID          string `json:"id"`
	User        string `json:"user"`
	Description string `json:"description,omitempty"`
	// The timestamps are in epoch milliseconds. A token that never expires has 0.
	CreatedTimestamp int64 `json:"createdTimestamp"`
	ExpiresTimestamp int64 `json:"expiresTimestamp"`
}

// IssuedToken is a new token with its secret, which the server does not keep.
type IssuedToken struct {
	Token
	// Secret is the value for [Config.Token].
	Secret string `json:"secret"`
	// Warnings say what the token will not be able to do.
	Warnings []string `json:"-"`
}

const tokensPath = "/v1/Tokens"

// IssueToken makes a personal token. Only admins may, and each call makes another.
func (c *Client) IssueToken(ctx context.Context, request TokenRequest) (IssuedToken, error) {
	var issued IssuedToken
	warnings, err := c.exchange(ctx, call{method: http.MethodPost, path: tokensPath, body: request}, &issued)
	issued.Warnings = warnings
	return issued, err
}

// Tokens lists the caller's personal tokens or, for an admin, everybody's.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	reply, err := get[struct{ Tokens []Token }](ctx, c, tokensPath, nil)
	return reply.Tokens, err
}

// RevokeToken ends a personal token on all servers at once.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, tokensPath+"/"+segment(id), nil)
}
