package zkstore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/heddle/heddle/internal/secrets"
)

// sealingKeysFolder holds sealing keys in the Private table, each wrapped by a store secret and
// named after it. Servers that share a secret so share a key. One with another secret makes its
// own, and harms nothing that was sealed before.
const sealingKeysFolder = "SealingKeys"

const sealingKeyBytes = 32

func sealingKeyName(secret string) string {
	return hex.EncodeToString(secrets.Key(secret).Derive("name")[:16])
}

// SealingKey returns the key behind jobs' secrets, which it makes at the first call.
// The store secret that wraps it is never stored.
func (s *Store) SealingKey(ctx context.Context, secret string) (secrets.Key, error) {
	key, err := s.unwrapSealingKey(ctx, secret)
	if key != nil || err != nil {
		return key, err
	}
	key = make(secrets.Key, sealingKeyBytes)
	_, _ = rand.Read(key) // It never fails.
	_, err = s.Private().Commit(ctx, wrapSealingKey(key, secret))
	if errors.Is(err, ErrConflict) { // Another server was first.
		return s.SealingKey(ctx, secret)
	}
	if err != nil {
		return nil, fmt.Errorf("store the sealing key: %w", err)
	}
	return key, nil
}

// RewrapSealingKey gives the next store secret the key of the old one, which then opens nothing.
// It may be repeated, and must come before SealingKey is called with the next secret.
func (s *Store) RewrapSealingKey(ctx context.Context, old, next string) error {
	key, err := s.unwrapSealingKey(ctx, old)
	if key == nil || old == next {
		return err
	}
	before, oldErr := s.Private().Get(ctx, sealingKeysFolder, sealingKeyName(old))
	replaced, nextErr := s.Private().Get(ctx, sealingKeysFolder, sealingKeyName(next))
	if err := errors.Join(oldErr, nextErr); err != nil {
		return fmt.Errorf("read the sealing key: %w", err)
	}
	after := wrapSealingKey(key, next)
	after.Version = replaced.Version
	before.Data = nil
	_, err = s.Private().Commit(ctx, before, after)
	if errors.Is(err, ErrConflict) {
		return s.RewrapSealingKey(ctx, old, next)
	}
	return err
}

func wrapSealingKey(key secrets.Key, secret string) Entry {
	return Entry{Folder: sealingKeysFolder, Key: sealingKeyName(secret), Data: secrets.Key(secret).Seal(sealingKeysFolder, key)}
}

// unwrapSealingKey returns nil if the secret has no key.
func (s *Store) unwrapSealingKey(ctx context.Context, secret string) (secrets.Key, error) {
	entry, err := s.Private().Get(ctx, sealingKeysFolder, sealingKeyName(secret))
	if err != nil {
		return nil, fmt.Errorf("read the sealing key: %w", err)
	}
	if !entry.Version.Exists() {
		return nil, nil
	}
	key, err := secrets.Key(secret).Open(sealingKeysFolder, entry.Data)
	if err != nil {
		return nil, damaged(s.Private().entryPath(entry.Folder, entry.Key), err)
	}
	return key, nil
}
