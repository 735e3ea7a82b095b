package zkstore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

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

// SealingKeys reports whether a store secret has a key, and whether any other has.
func (s *Store) SealingKeys(ctx context.Context, secret string) (mine, others bool, err error) {
	names, err := s.Private().List(ctx, sealingKeysFolder)
	mine = slices.Contains(names, sealingKeyName(secret))
	return mine, len(names) > 1 || len(names) == 1 && !mine, err
}

// RewrapSealingKey gives the next store secret the key of the old one, which then opens nothing.
// It may be repeated, and does nothing if the next secret already has a key.
func (s *Store) RewrapSealingKey(ctx context.Context, old, next string) error {
	if key, err := s.unwrapSealingKey(ctx, next); key != nil || err != nil {
		return err
	}
	entries, err := s.rewrapped(ctx, old, next)
	if len(entries) == 0 {
		return err
	}
	_, err = s.Private().Commit(ctx, entries...)
	if errors.Is(err, ErrConflict) {
		return s.RewrapSealingKey(ctx, old, next)
	}
	return err
}

// rewrapped returns the entries that move the old secret's key, if it has one, to the next.
func (s *Store) rewrapped(ctx context.Context, old, next string) ([]Entry, error) {
	key, err := s.unwrapSealingKey(ctx, old)
	if key == nil {
		return nil, err
	}
	before, oldErr := s.Private().Get(ctx, sealingKeysFolder, sealingKeyName(old))
	replaced, nextErr := s.Private().Get(ctx, sealingKeysFolder, sealingKeyName(next))
	if err := errors.Join(oldErr, nextErr); err != nil {
		return nil, fmt.Errorf("read the sealing key: %w", err)
	}
	after := wrapSealingKey(key, next)
	after.Version = replaced.Version
	before.Data = nil
	return []Entry{before, after}, nil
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
