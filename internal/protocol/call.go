package protocol

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"golang.org/x/sync/semaphore"
)

// Calls between an executor and its AM are encrypted and authenticated (sealed) both ways with
// the task's secret. Orders start processes and hold users' variables, and any program may
// take over a dead AM's port, so the executor has to know who answers.
const (
	containerHeader = "Heddle-Container"
	nonceHeader     = "Heddle-Nonce"
	proofHeader     = "Heddle-Proof"

	maxRequestBytes = 1 << 20
	maxReplyBytes   = 64 << 20
)

// Anybody can connect, and a seal can be checked only once the whole request is in memory. So a
// header proves beforehand that the caller has the secret. Executors that began before an upgrade
// send none. Without it, only unprovenAtOnce requests of over smallRequestBytes are read at a time.
const (
	smallRequestBytes = 8 << 10
	unprovenAtOnce    = 2
)

// Verbatim is a message that travels as it is, and not as JSON.
type Verbatim []byte

// Call sends a request to an AM on behalf of a container and decodes the reply.
func Call(ctx context.Context, client *http.Client, url, containerID string, secret []byte, request, reply any) error {
	nonce := rand.Text()
	body, err := seal(secret, "request"+nonce, request)
	if err != nil {
		return err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	post.Header.Set(containerHeader, containerID)
	post.Header.Set(nonceHeader, nonce)
	post.Header.Set(proofHeader, proof(secret, nonce))
	response, err := client.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	sealed := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), maxReplyBytes)+bytes.MinRead))
	if _, err := sealed.ReadFrom(io.LimitReader(response.Body, maxReplyBytes)); err != nil {
		return err
	}
	return open(secret, "reply"+nonce, sealed.Bytes(), reply)
}

// Serve answers Call. The answer function gets only calls from holders of the
// container's secret.
func Serve[Request, Reply any](appSecret []byte, answer func(ctx context.Context, containerID string, request Request) (Reply, error)) http.HandlerFunc {
	unproven := semaphore.NewWeighted(unprovenAtOnce)
	return func(w http.ResponseWriter, r *http.Request) {
		containerID, nonce := r.Header.Get(containerHeader), r.Header.Get(nonceHeader)
		secret := TaskSecret(appSecret, containerID)
		isSmall := 0 <= r.ContentLength && r.ContentLength <= smallRequestBytes
		if !isSmall && !hmac.Equal([]byte(r.Header.Get(proofHeader)), []byte(proof(secret, nonce))) {
			if !unproven.TryAcquire(1) {
				http.Error(w, "too many large requests have not shown the secret", http.StatusServiceUnavailable)
				return
			}
			defer unproven.Release(1)
		}
		var request Request
		sealed, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if err == nil {
			err = open(secret, "request"+nonce, sealed, &request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		reply, err := answer(r.Context(), containerID, request)
		var body []byte
		if err == nil {
			body, err = seal(secret, "reply"+nonce, reply)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // A caller that has gone will ask again.
	}
}

func proof(secret []byte, nonce string) string {
	return hex.EncodeToString(mac(secret, "proof", nonce))
}

func seal(secret []byte, purpose string, message any) ([]byte, error) {
	sealer, err := newCipher(secret)
	if err != nil {
		return nil, err
	}
	text, isVerbatim := message.(Verbatim)
	if !isVerbatim {
		text, err = json.Marshal(message)
		if err != nil {
			return nil, err
		}
	}
	return sealer.Seal(nil, nil, text, []byte(purpose)), nil
}

// open undoes seal. It decrypts in place, and so overwrites sealed.
func open(secret []byte, purpose string, sealed []byte, message any) error {
	opener, err := newCipher(secret)
	if err != nil {
		return err
	}
	text, err := opener.Open(sealed[:0], nil, sealed, []byte(purpose))
	if err != nil {
		return errors.New("the message is not sealed with this container's secret")
	}
	if verbatim, isVerbatim := message.(*Verbatim); isVerbatim {
		*verbatim = text
		return nil
	}
	return json.Unmarshal(text, message)
}

func newCipher(secret []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(mac(secret, "seal"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
