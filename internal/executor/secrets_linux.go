package executor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/protocol/jobenv"
	"github.com/heddle/heddle/internal/secrets"
)

// openSecrets returns a run's secrets as variables, and has them masked from then on.
func (c *container) openSecrets(spec *protocol.Spec) (environment, error) {
	env := environment{}
	for name, secret := range spec.Secrets {
		value, err := openSecret(spec, name, secret)
		if err != nil {
			return nil, err
		}
		env[name] = value
	}
	c.mask.Store(secrets.NewMask(slices.Collect(maps.Values(env))...))
	return env, nil
}

func openSecret(spec *protocol.Spec, label string, secret framework.Secret) (string, error) {
	value, err := spec.JobKey.OpenSecret(label, secret)
	if err != nil {
		return "", badSpec(fmt.Errorf("cannot open the secret %s: %w; see that all servers have the same store secret, and submit the job again", label, err))
	}
	return value, nil
}

// loadCallerEnv fetches the environment of the command that submitted the job, unless
// there is none or it is loaded.
func (c *container) loadCallerEnv(ctx context.Context, spec *protocol.Spec) error {
	if spec.CallerEnv == "" || spec.CallerEnv == c.callerHash {
		return nil
	}
	key, err := openSecret(spec, secrets.CallerKeyLabel, spec.CallerKey)
	if err != nil {
		return err
	}
	path := c.private("caller-env")
	defer os.Remove(path)
	if err := c.link.fetchUpload(ctx, spec.CallerEnv, path); err != nil {
		// The upload may be gone because the job was just resubmitted with another. That is no bad
		// spec, so the error is flattened to drop its kind.
		return fmt.Errorf("fetch the caller's environment: %s", err.Error())
	}
	sealed, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	packed, err := jobenv.Open(sealed, key)
	if err != nil {
		return badSpec(fmt.Errorf("cannot open the caller's environment: %w", err))
	}
	c.callerHash = spec.CallerEnv
	c.callerEnv = unpackEnvironment(string(packed))
	return nil
}

// currentMask hides the secrets of a container's latest run.
type currentMask struct{ atomic.Pointer[secrets.Mask] }

// Levels implements logrus.Hook.
func (*currentMask) Levels() []logrus.Level { return logrus.AllLevels }

// Fire masks an entry of the executor's own log, before its quoting can disguise a value.
func (m *currentMask) Fire(entry *logrus.Entry) error {
	mask := m.Load()
	entry.Message = mask.Text(entry.Message)
	if err, found := entry.Data[logrus.ErrorKey]; found {
		entry.Data[logrus.ErrorKey] = mask.Text(fmt.Sprint(err))
	}
	return nil
}

// exit masks what the executor itself says of a run's end. The tail of stderr is masked already.
func (m *currentMask) exit(exit protocol.Exit) protocol.Exit {
	for _, text := range []*string{&exit.Message, &exit.Unsaved, &exit.LeftOut, &exit.CutOff} {
		*text = m.Load().Text(*text)
	}
	return exit
}
