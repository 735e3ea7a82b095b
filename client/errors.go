package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// The kinds of failure, to be tested with errors.Is.
var (
	// ErrUnreachable means that no answer came. A write may have been applied.
	ErrUnreachable = errors.New("cannot reach the server")

	ErrInvalid      = errors.New("the request is not valid")
	ErrUnauthorized = errors.New("the token is missing or wrong")
	ErrForbidden    = errors.New("the caller may not do this")
	ErrNotFound     = errors.New("not found")
	ErrExists       = errors.New("the framework already exists")
	// ErrChanged means that the condition of [Client.IfMatch] no longer holds.
	ErrChanged = errors.New("the framework has changed")
	// ErrConflict means that the framework, as it is now, cannot do what was asked.
	ErrConflict  = errors.New("the framework's state does not allow this")
	ErrTooLarge  = errors.New("the request is too large")
	ErrThrottled = errors.New("the limit on tasks or on requests is reached")
	// ErrUnavailable means that the server cannot reach its store or the cluster.
	ErrUnavailable = errors.New("the service is unavailable")
)

var errorOfStatus = map[int]error{
	http.StatusBadRequest:            ErrInvalid,
	http.StatusUnauthorized:          ErrUnauthorized,
	http.StatusForbidden:             ErrForbidden,
	http.StatusNotFound:              ErrNotFound,
	http.StatusConflict:              ErrConflict,
	http.StatusPreconditionFailed:    ErrExists,
	http.StatusRequestEntityTooLarge: ErrTooLarge,
	http.StatusTooManyRequests:       ErrThrottled,
	http.StatusBadGateway:            ErrUnavailable,
	http.StatusServiceUnavailable:    ErrUnavailable,
	http.StatusGatewayTimeout:        ErrUnavailable,
}

// Error is a server's refusal, and the body that carries it.
type Error struct {
	StatusCode int `json:"-"`
	// Exception and JavaClassName are the names that FrameworkLauncher gives the cause.
	Exception     string `json:"exception"`
	Message       string `json:"message"`
	JavaClassName string `json:"javaClassName"`
	// Warnings may explain the refusal: a misspelt key leaves a required one missing.
	Warnings []string `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the kind of failure that the status code stands for.
func (e *Error) Unwrap() error {
	if e.Exception == "ConcurrentModificationException" { // It shares its status with ErrExists.
		return ErrChanged
	}
	return errorOfStatus[e.StatusCode]
}

const maxErrorBytes = 1 << 20

func readError(response *http.Response) *Error {
	refusal := &Error{StatusCode: response.StatusCode, Warnings: readWarnings(response.Header)}
	err := json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(refusal)
	if err != nil || refusal.Message == "" {
		refusal.Message = fmt.Sprintf("%s answered %s", response.Request.URL.Redacted(), response.Status)
	}
	return refusal
}

func unreachable(ctx context.Context, server string, cause error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("call %s: %w", server, ctx.Err())
	}
	if urlErr, ok := errors.AsType[*url.Error](cause); ok {
		cause = urlErr.Err
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, server, cause)
}

// readWarnings decodes headers of the form `Warning: 299 - "text"`.
func readWarnings(header http.Header) []string {
	var warnings []string
	for _, value := range header.Values("Warning") {
		if text, err := strconv.Unquote(strings.TrimPrefix(value, "299 - ")); err == nil {
			value = text
		}
		warnings = append(warnings, value)
	}
	return warnings
}
