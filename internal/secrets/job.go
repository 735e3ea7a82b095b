package secrets

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// CallerKeyLabel labels the key of a job's inherited variables. No variable has such a name.
const CallerKeyLabel = "caller.key"

// ForJob derives the key of a job. All runs of a name share it, so that one can resume another.
// A sealed value that is copied to another job or user does not open there.
func (k Key) ForJob(name, user string) Key { return k.Derive("job", name, user) }

// NeedsSealing reports whether a descriptor gives a value that SealJob would encrypt.
func NeedsSealing(descriptor *framework.Descriptor) bool {
	isGiven := func(secret framework.Secret) bool { return !secret.Withheld }
	return slices.ContainsFunc(slices.Collect(maps.Values(descriptor.Secrets)), isGiven) || ptr.Value(ptr.Value(descriptor.Caller).Key).Value != ""
}

// SealJob replaces a descriptor's secrets by their sealed forms. Those that it withholds are
// taken from stored, the present descriptor of the same job and user, which may be nil.
// It changes no map that the descriptor shares.
func (k Key) SealJob(descriptor, stored *framework.Descriptor) error {
	earlier := ptr.Value(stored)
	descriptor.Secrets = maps.Clone(descriptor.Secrets)
	for _, name := range slices.Sorted(maps.Keys(descriptor.Secrets)) {
		secret := descriptor.Secrets[name]
		switch kept, found := earlier.Secrets[name]; {
		case secret.Sealed != "":
			return fmt.Errorf("secrets.%s: must be text, or null to keep the job's value", name)
		case !secret.Withheld:
			descriptor.Secrets[name] = k.sealSecret(name, secret.Value)
		case found:
			descriptor.Secrets[name] = kept
		default:
			return fmt.Errorf("secrets.%s: has no value, and the job has none to keep; give one, as with --secret %[1]s=VALUE or a variable of that name", name)
		}
	}
	return k.sealCaller(descriptor, ptr.Value(earlier.Caller))
}

func (k Key) sealCaller(descriptor *framework.Descriptor, earlier framework.Caller) error {
	if descriptor.Caller == nil {
		return nil
	}
	caller := *descriptor.Caller
	switch given := ptr.Value(caller.Key).Value; {
	case caller.Env == "":
		caller.Key = nil
	case given != "":
		caller.Key = new(k.sealSecret(CallerKeyLabel, given))
	case caller.Env == earlier.Env:
		caller.Key = earlier.Key
	default:
		return fmt.Errorf("caller.env: these variables were sealed for another job or run; leave caller out, or submit with the command line")
	}
	descriptor.Caller = &caller
	return nil
}

func (k Key) sealSecret(label, value string) framework.Secret {
	return framework.Secret{Sealed: base64.StdEncoding.EncodeToString(k.Seal(label, []byte(value)))}
}

// OpenSecret returns the value that SealJob sealed under a variable's name, or CallerKeyLabel.
func (k Key) OpenSecret(label string, secret framework.Secret) (string, error) {
	sealed, err := base64.StdEncoding.DecodeString(secret.Sealed)
	if err != nil {
		return "", ErrWrongKey
	}
	value, err := k.Open(label, sealed)
	return string(value), err
}

// CheckSealed refuses a descriptor that is not fit for the store.
func CheckSealed(descriptor *framework.Descriptor) error {
	const remedy = "is not sealed; only the API and the command line can set a secret"
	for _, name := range slices.Sorted(maps.Keys(descriptor.Secrets)) {
		if descriptor.Secrets[name].Sealed == "" {
			return fmt.Errorf("secrets.%s: %s", name, remedy)
		}
	}
	if key := ptr.Value(descriptor.Caller).Key; key != nil && key.Sealed == "" {
		return fmt.Errorf("%s: %s", CallerKeyLabel, remedy)
	}
	return nil
}

// Withhold leaves only the names of a descriptor's secrets. It changes no map that the
// descriptor shares.
func Withhold(descriptor *framework.Descriptor) {
	descriptor.Secrets = maps.Clone(descriptor.Secrets)
	for name := range descriptor.Secrets {
		descriptor.Secrets[name] = framework.Secret{Withheld: true}
	}
	if descriptor.Caller != nil {
		descriptor.Caller = new(*descriptor.Caller)
		descriptor.Caller.Key = nil
	}
}
