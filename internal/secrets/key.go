// Package secrets keeps a job's secrets from everybody but its tasks.
//
// The API seals each value before it is stored (job.go), and only an executor opens it. The
// keys form a chain (key.go), of which the store never holds a link in the clear:
//
//	the servers' store secret ─wraps─► the sealing key ─derives─► a job's key ─seals─► its values
//
// A [Mask] takes the values out of what a task prints (mask.go).
package secrets

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
)

// ErrWrongKey means that something was sealed with another key or label, or was changed since.
var ErrWrongKey = errors.New("it was sealed with another key, or is damaged")

// Key is secret bytes of any length, which must be too many to guess.
type Key []byte

// Derive returns a key that tells nothing about k, or about those with other labels.
func (k Key) Derive(labels ...string) Key {
	mac := hmac.New(sha256.New, k)
	for _, label := range labels {
		sum := sha256.Sum256([]byte(label)) // A fixed length keeps two labels from passing for one.
		mac.Write(sum[:])
	}
	return mac.Sum(nil)
}

// Seal encrypts and signs a value. The nonce is derived from the value, so the same key,
// label and value give the same result. A submission can thus tell that nothing has changed.
func (k Key) Seal(label string, value []byte) []byte {
	aead := k.cipher(label)
	nonce := k.Derive("nonce", label, string(value))[:aead.NonceSize():aead.NonceSize()]
	return aead.Seal(nonce, nonce, value, nil)
}

// Open reverses Seal, or returns ErrWrongKey.
func (k Key) Open(label string, sealed []byte) ([]byte, error) {
	aead := k.cipher(label)
	if len(sealed) < aead.NonceSize() {
		return nil, ErrWrongKey
	}
	value, err := aead.Open(nil, sealed[:aead.NonceSize()], sealed[aead.NonceSize():], nil)
	if err != nil {
		return nil, ErrWrongKey
	}
	return value, nil
}

func (k Key) cipher(label string) cipher.AEAD {
	block, _ := aes.NewCipher(k.Derive("cipher", label)) // Neither call fails with a key of 32 bytes.
	aead, _ := cipher.NewGCM(block)
	return aead
}
