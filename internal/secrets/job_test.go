package secrets

import (
	"errors"
	"fmt"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

var sealingKey = Key("the sealing key")

func sealed(t *testing.T, key Key, secrets framework.Secrets) *framework.Descriptor {
	descriptor := &framework.Descriptor{Secrets: secrets}
	must.Succeed(t, key.SealJob(descriptor, nil))
	must.Succeed(t, CheckSealed(descriptor))
	return descriptor
}

func TestAValueOpensOnlyWhereItWasSealed(t *testing.T) {
	key, given := sealingKey.ForJob("job", "alice"), framework.Secrets{"A": {Value: "value"}, "B": {Value: "value"}, "EMPTY": {}}
	stored := sealed(t, key, given).Secrets
	must.Equal(t, "the value", must.Get(key.OpenSecret("A", stored["A"]))(t), "value")
	must.Equal(t, "an empty value", must.Get(key.OpenSecret("EMPTY", stored["EMPTY"]))(t), "")
	must.Equal(t, "the caller's map", given["A"].Value, "value")
	must.Equal(t, "the same value again", sealed(t, key, given).Secrets, stored)

	for name, other := range map[string]Key{
		"job": sealingKey.ForJob("other", "alice"), "user": sealingKey.ForJob("job", "bob"),
		"split": sealingKey.ForJob("joba", "lice"), "store": Key("another").ForJob("job", "alice"),
	} {
		_, err := other.OpenSecret("A", stored["A"])
		must.Equal(t, "refused for another "+name, errors.Is(err, ErrWrongKey), true)
	}
	for _, secret := range []framework.Secret{stored["B"], {Sealed: "AAAA"}, {Sealed: "?"}, {}} {
		_, err := key.OpenSecret("A", secret)
		must.Equal(t, "refused: "+secret.Sealed, errors.Is(err, ErrWrongKey), true)
	}
}

func TestWhatIsWithheldIsKeptOnlyFromTheSameJob(t *testing.T) {
	stored := &framework.Descriptor{
		Secrets: framework.Secrets{"A": {Value: "value"}},
		Caller:  &framework.Caller{Env: "upload", Key: &framework.Secret{Value: "key"}},
	}
	must.Contain(t, fmt.Sprint(CheckSealed(&framework.Descriptor{Caller: stored.Caller})), "caller.key: is not sealed")
	must.Succeed(t, sealingKey.SealJob(stored, nil))
	shown := *stored
	Withhold(&shown)
	must.Equal(t, "what is shown", shown, framework.Descriptor{Secrets: framework.Secrets{"A": {Withheld: true}}, Caller: &framework.Caller{Env: "upload"}})

	must.Contain(t, fmt.Sprint(sealingKey.SealJob(new(shown), nil)), "secrets.A: has no value")
	must.Contain(t, fmt.Sprint(sealingKey.SealJob(&framework.Descriptor{Caller: shown.Caller}, nil)), "caller.env: ")
	must.Contain(t, fmt.Sprint(sealingKey.SealJob(new(*stored), stored)), "secrets.A: must be text")
	must.Succeed(t, sealingKey.SealJob(&shown, stored))
	must.Equal(t, "what is stored again", &shown, stored)
}
