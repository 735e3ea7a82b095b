// Package ptr reads the optional fields of descriptors and statuses.
package ptr

// Or returns the value that pointer points to, or fallback if it is nil.
func Or[T any](pointer *T, fallback T) T {
	if pointer == nil {
		return fallback
	}
	return *pointer
}

// Value returns the value that pointer points to, or zero if it is nil.
func Value[T any](pointer *T) T { return Or(pointer, *new(T)) }
