// Package rest holds what the embedded ResourceManager's and NodeManagers' web
// services have in common: Hadoop's error body, bounded JSON, and bearer tokens.
package rest

import (
	"bytes"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/heddle/heddle/internal/base/text"
)

const (
	// MaxBodyBytes is the largest request body that is read.
	MaxBodyBytes = 16 << 20
	// HadoopVersion is the release whose shapes are served.
	HadoopVersion = "3.4.1"
)

// Error is a refusal, with the status and the Java exception that Hadoop would give.
type Error struct {
	Status  int
	Class   string
	Message string
}

func (e *Error) Error() string { return e.Message }

func kind(status int, class string) func(format string, args ...any) error {
	return func(format string, args ...any) error {
		return &Error{Status: status, Class: "org.apache.hadoop." + class, Message: fmt.Sprintf(format, args...)}
	}
}

// The kinds of refusal. Each formats its message as fmt.Sprintf does.
var (
	BadRequest   = kind(http.StatusBadRequest, "yarn.webapp.BadRequestException")
	Unauthorized = kind(http.StatusUnauthorized, "security.authorize.AuthorizationException")
	Forbidden    = kind(http.StatusForbidden, "yarn.webapp.ForbiddenException")
	NotFound     = kind(http.StatusNotFound, "yarn.webapp.NotFoundException")
	OutOfTurn    = kind(http.StatusConflict, "yarn.exceptions.InvalidApplicationMasterRequestException")
	AttemptOver  = kind(http.StatusGone, "yarn.exceptions.ApplicationAttemptNotFoundException")
	TooLarge     = kind(http.StatusRequestEntityTooLarge, "yarn.webapp.BadRequestException")
	Unavailable  = kind(http.StatusServiceUnavailable, "ipc.RetriableException")
)

// Reply is a result whose status is not 200. A nil Body sends none.
type Reply struct {
	Status   int
	Location string
	Body     any
}

// Object is a JSON object, for the one-key wrappers that Hadoop puts round its replies.
type Object map[string]any

// List wraps items as Hadoop does: under key, which is absent if there are none.
func List[T any](key string, items []T) Object {
	if len(items) == 0 {
		return Object{}
	}
	return Object{key: items}
}

// Handler is a route that answers in JSON.
type Handler func(r *http.Request) (any, error)

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := h(r)
	if err != nil {
		WriteError(w, err)
		return
	}
	reply, ok := result.(Reply)
	if !ok {
		reply = Reply{Status: http.StatusOK, Body: result}
	}
	write(w, reply)
}

// NoRoute answers a request that no route matches.
func NoRoute(r *http.Request) (any, error) {
	return nil, NotFound("there is no route %s %q", r.Method, r.URL.Path)
}

// WriteError sends err as a RemoteException.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		refusal = &Error{http.StatusInternalServerError, "org.apache.hadoop.yarn.exceptions.YarnException", err.Error()}
	}
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	write(w, Reply{Status: refusal.Status, Body: Object{"RemoteException": Object{
		"exception":     refusal.Class[strings.LastIndexByte(refusal.Class, '.')+1:],
		"javaClassName": refusal.Class,
		"message":       refusal.Message,
	}}})
}

func write(w http.ResponseWriter, reply Reply) {
	w.Header().Set("Content-Type", "application/json;charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if reply.Location != "" {
		w.Header().Set("Location", reply.Location)
	}
	w.WriteHeader(reply.Status)
	if reply.Body != nil {
		_ = json.NewEncoder(w).Encode(reply.Body) // The caller has hung up.
	}
}

// Decode reads the request's JSON body into value. An empty body leaves value as it is.
func Decode(r *http.Request, value any) error {
	if r.ContentLength > MaxBodyBytes {
		return TooLarge("the body has %d bytes; the limit is %d", r.ContentLength, MaxBodyBytes)
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBodyBytes+1))
	if err != nil {
		return BadRequest("read the body: %v", err)
	}
	if len(body) > MaxBodyBytes {
		return TooLarge("the body is over the limit of %d bytes", MaxBodyBytes)
	}
	body = bytes.TrimSpace(text.Decode(body))
	if len(body) == 0 {
		return nil
	}
	err = json.Unmarshal(body, value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return BadRequest("%s is %s, but must be of type %s", mismatch.Field, mismatch.Value, mismatch.Type.Kind())
	}
	if err != nil {
		return BadRequest("the body is not the JSON object that this route takes: %v", err)
	}
	return nil
}

// Bearer returns the request's bearer token, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Guard admits only the requests whose bearer token is secret.
func Guard(secret string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !holds(r, secret) {
			WriteError(w, Unauthorized("this route needs the header Authorization: Bearer SECRET, with the cluster's secret"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func holds(r *http.Request, secret string) bool {
	token := Bearer(r)
	return token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(secret)) == 1
}

// Private returns diagnostics as the caller of an open route may see them. They quote
// users' stderr, commands and paths, so they are only for holders of the secret.
func Private(r *http.Request, secret, diagnostics string) string {
	if diagnostics == "" || holds(r, secret) {
		return diagnostics
	}
	return "Shown only with the server's token."
}

// LocalTokens takes tokens only on connections to a loopback address, since no route here has TLS.
func LocalTokens(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if Bearer(r) != "" && !toLoopback(r) {
			WriteError(w, Forbidden("this port has no TLS, so it takes a token only at a loopback address; "+
				"if a proxy or a trusted network is in front, give the server --allow-plain-http"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func toLoopback(r *http.Request) bool {
	own, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return known && own.IP.IsLoopback()
}
