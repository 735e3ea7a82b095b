//go:build !linux

package accounts

import "errors"

// Do is never reached, since no user gets an account here.
func (Account) Do(func() error) error { return errors.ErrUnsupported }

func missingRight() string { return "the capabilities of Linux" }
