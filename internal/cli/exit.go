package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/cli/doctor"
)

// The exit statuses. run and wait also pass on a failed task's own.
const (
	exitFailure     = 1
	exitInvalid     = 2
	exitNotFound    = 3
	exitUnreachable = 4
	exitDenied      = 5
	exitTimeout     = 124
	exitInterrupted = 130
)

// exitError ends the command with a status. Its cause is nil if the command has
// already told the user what went wrong.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e exitError) Unwrap() error { return e.cause }

// invalid is a mistake in what the user gave.
func invalid(format string, args ...any) error {
	return exitError{exitInvalid, fmt.Errorf(format, args...)}
}

func notFound(format string, args ...any) error {
	return exitError{exitNotFound, fmt.Errorf(format, args...)}
}

// exit reports a command's error and returns the exit status.
func (a *app) exit(command *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if !a.started {
		a.console.fail(strings.TrimSpace(err.Error()))
		a.console.say("See '%s --help'.", command.CommandPath())
		return exitInvalid
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		a.console.warn(refusal.Warnings...)
	}
	if exit, ok := errors.AsType[exitError](err); !ok || exit.cause != nil {
		a.console.fail(err.Error())
	}
	if errors.Is(err, client.ErrUnauthorized) {
		a.console.say("Give the token in HEDDLE_TOKEN, or name its file with --token-file.")
	}
	if remedy := doctor.TrustRemedy(err); remedy != "" {
		a.console.say("%s", remedy)
	}
	return statusOf(err)
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	switch {
	case errors.Is(err, client.ErrInvalid), errors.Is(err, client.ErrTooLarge):
		return exitInvalid
	case errors.Is(err, client.ErrNotFound):
		return exitNotFound
	case errors.Is(err, client.ErrUnreachable), errors.Is(err, client.ErrUnavailable):
		return exitUnreachable
	case errors.Is(err, client.ErrUnauthorized), errors.Is(err, client.ErrForbidden):
		return exitDenied
	}
	return exitFailure
}
