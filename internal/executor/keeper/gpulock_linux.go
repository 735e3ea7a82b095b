package keeper

import "github.com/heddle/heddle/internal/base/gpulock"

// Hold makes the keeper share the locks until it ends, or ReleaseLocks is called.
func (k *Keeper) Hold(locks []*gpulock.Lock) error {
	for _, lock := range locks {
		if err := k.hand(request{Lock: true}, lock.Files()...); err != nil {
			return err
		}
	}
	return nil
}

// ReleaseLocks makes the keeper give up its share in all that it was told to Hold.
func (k *Keeper) ReleaseLocks() {
	_ = k.hand(request{Unlock: true}) // A keeper that has gone holds nothing.
}
