package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
)

// SecretAlias names Heddle's secret in a container's token file: the
// application's for an AM, the task's for an executor.
const SecretAlias = "heddle"

// StoreAlias names an AM's access to a secured ZooKeeper in its token file.
const StoreAlias = "heddle-store"

// JobKeyAlias names the key of a job's secrets in its AM's token file. YARN stores that file, so
// it holds no value, and the key is of no use once the job is deleted.
const JobKeyAlias = "heddle-job-key"

// AppSecret derives an application's secret, so that any server can check it
// and none has to store it.
func AppSecret(clusterKey []byte, applicationID string) []byte {
	return mac(clusterKey, "application", applicationID)
}

// TaskSecret derives the secret of one container.
func TaskSecret(appSecret []byte, containerID string) []byte {
	return mac(appSecret, "container", containerID)
}

// Caller is an AM, or an executor if it has a container.
type Caller struct {
	ApplicationID string
	ContainerID   string
}

// Bearer is the Authorization header with which a caller reaches the service.
// It is derived from the secret, so whoever sees it still cannot seal orders.
func (c Caller) Bearer(secret []byte) string {
	return "Bearer " + c.ApplicationID + "." + c.ContainerID + "." + hex.EncodeToString(mac(secret, "bearer"))
}

// ClaimedApplication is the application that a request says it comes from, for choosing the key to Authenticate it with.
func ClaimedApplication(request *http.Request) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), ".")
	return id
}

// Authenticate returns the caller that made a request to the service.
func Authenticate(request *http.Request, clusterKey []byte) (Caller, bool) {
	header := request.Header.Get("Authorization")
	parts := strings.Split(strings.TrimPrefix(header, "Bearer "), ".")
	if len(parts) != 3 {
		return Caller{}, false
	}
	caller := Caller{ApplicationID: parts[0], ContainerID: parts[1]}
	secret := AppSecret(clusterKey, caller.ApplicationID)
	if caller.ContainerID != "" {
		secret = TaskSecret(secret, caller.ContainerID)
	}
	if !hmac.Equal([]byte(header), []byte(caller.Bearer(secret))) {
		return Caller{}, false
	}
	return caller, true
}

func mac(key []byte, parts ...string) []byte {
	hash := hmac.New(sha256.New, key)
	for _, part := range parts {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return hash.Sum(nil)
}
