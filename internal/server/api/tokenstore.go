package api

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/zkstore"
)

const (
	tokensFolder = "tokens"
	// tokenPrefix lets secret scanners find a token that has leaked.
	tokenPrefix = "heddle_"
	tokenFormat = 1
)

var errNoToken = errors.New("no such token")

// tokenStore keeps personal tokens, by hash, where every server finds them. A
// token is also signed, so that a made-up one costs the store nothing.
type tokenStore struct {
	records zkstore.Table
	key     []byte
}

type tokenRecord struct {
	Format int `json:"format"`
	client.Token
	SHA256 string `json:"sha256"`

	version zkstore.Version
}

func (r *tokenRecord) expired() bool {
	return r.ExpiresTimestamp != 0 && r.ExpiresTimestamp <= time.Now().UnixMilli()
}

func tokenHash(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func tokenID(secret string) string { return tokenHash(secret)[:16] }

func (s tokenStore) sign(random string) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte("token\x00" + random))
	return tokenPrefix + random + "_" + hex.EncodeToString(mac.Sum(nil)[:8])
}

func (s tokenStore) signed(secret string) bool {
	random, _, _ := strings.Cut(strings.TrimPrefix(secret, tokenPrefix), "_")
	return sameSecret(secret, s.sign(random))
}

func (s tokenStore) issue(ctx context.Context, request client.TokenRequest) (client.IssuedToken, error) {
	secret, now := s.sign(rand.Text()), time.Now()
	token := client.Token{ID: tokenID(secret), User: request.User, Description: request.Description, CreatedTimestamp: now.UnixMilli()}
	if request.DurationSec > 0 {
		token.ExpiresTimestamp = now.Add(time.Duration(request.DurationSec) * time.Second).UnixMilli()
	}
	data, err := json.Marshal(tokenRecord{Format: tokenFormat, Token: token, SHA256: tokenHash(secret)})
	if err == nil {
		_, err = s.records.Commit(ctx, zkstore.Entry{Folder: tokensFolder, Key: token.ID, Data: data})
	}
	return client.IssuedToken{Token: token, Secret: secret}, err
}

// user reads the store every time, so that a revocation holds at once.
func (s tokenStore) user(ctx context.Context, secret string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	record, err := s.get(ctx, tokenID(secret))
	if err != nil {
		return "", err
	}
	if record.expired() || !sameSecret(record.SHA256, tokenHash(secret)) {
		return "", errNoToken
	}
	return record.User, nil
}

func (s tokenStore) get(ctx context.Context, id string) (tokenRecord, error) {
	entry, err := s.records.Get(ctx, tokensFolder, id)
	if err != nil {
		return tokenRecord{}, err
	}
	return decodeToken(entry)
}

// list returns the tokens in force, oldest first, and drops those that have expired.
func (s tokenStore) list(ctx context.Context) ([]client.Token, error) {
	entries, err := s.records.ReadAll(ctx, tokensFolder)
	if err != nil {
		return nil, err
	}
	tokens := []client.Token{}
	for _, entry := range entries {
		record, err := decodeToken(entry)
		if err == nil && record.expired() {
			err = s.remove(ctx, record)
		} else if err == nil {
			tokens = append(tokens, record.Token)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(tokens, func(a, b client.Token) int { return cmp.Compare(a.CreatedTimestamp, b.CreatedTimestamp) })
	return tokens, nil
}

func (s tokenStore) remove(ctx context.Context, record tokenRecord) error {
	_, err := s.records.Commit(ctx, zkstore.Entry{Folder: tokensFolder, Key: record.ID, Version: record.version})
	if errors.Is(err, zkstore.ErrConflict) {
		return nil // Records are never rewritten, so it has gone already.
	}
	return err
}

func decodeToken(entry zkstore.Entry) (tokenRecord, error) {
	record := tokenRecord{version: entry.Version}
	if entry.Data == nil {
		return record, errNoToken
	}
	if err := json.Unmarshal(entry.Data, &record); err != nil {
		return record, fmt.Errorf("read token %s: %w", entry.Key, err)
	}
	if record.Format != tokenFormat {
		return record, fmt.Errorf("token %s has format %d, and this server reads only %d", entry.Key, record.Format, tokenFormat)
	}
	return record, nil
}
