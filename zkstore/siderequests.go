package zkstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/heddle/heddle/framework"
)

// ProgressOverride returns a framework's progress override, or nil if it has no
// valid one.
func (s *Store) ProgressOverride(ctx context.Context, name string) (*framework.ProgressOverride, error) {
	data, _, err := s.backend.Get(ctx, overridePath(name), nil)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	override, _, err := framework.Decode[framework.ProgressOverride](data, framework.JSON)
	if err != nil {
		return nil, nil //nolint:nilerr // an invalid one counts as none
	}
	return &override, nil
}

// SetProgressOverride returns ErrNotFound if the framework has no request.
func (s *Store) SetProgressOverride(ctx context.Context, name string, override framework.ProgressOverride) error {
	return s.putUnderRequest(ctx, name, override, overridePath(name))
}

// Migrations returns a framework's pending migrations by container id. The map
// is nil if none was ever asked for. A body that cannot be read asks for a
// migration with the defaults.
func (s *Store) Migrations(ctx context.Context, name string) (map[string]framework.Migration, error) {
	ids, _, err := s.names(ctx, migrationsPath(name), nil)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	found := make([]*framework.Migration, len(ids))
	err = pipeline(ctx, len(ids), func(ctx context.Context, i int) error {
		data, _, err := s.backend.Get(ctx, migrationsPath(name)+"/"+element(ids[i]), nil)
		if err == nil {
			found[i] = new(decodeMigration(data))
		}
		return ignoreNotFound(err)
	})
	if err != nil {
		return nil, err
	}
	migrations := make(map[string]framework.Migration, len(ids))
	for i, migration := range found {
		if migration != nil {
			migrations[ids[i]] = *migration
		}
	}
	return migrations, nil
}

func decodeMigration(data []byte) framework.Migration {
	migration, _, err := framework.Decode[framework.Migration](data, framework.JSON)
	if err != nil {
		return framework.Migration{AntiAffinityLevel: new(framework.AnyLevel)}
	}
	return migration
}

// PutMigration returns ErrNotFound if the framework has no request.
func (s *Store) PutMigration(ctx context.Context, name, containerID string, migration framework.Migration) error {
	return s.putUnderRequest(ctx, name, migration, migrationsPath(name)+"/"+element(containerID))
}

// DeleteMigration withdraws a migration. Deleting a missing one is no error.
func (s *Store) DeleteMigration(ctx context.Context, name, containerID string) error {
	return s.deleteMigration(ctx, fence{}, name, containerID)
}

func (s *Store) deleteMigration(ctx context.Context, f fence, name, containerID string) error {
	path := migrationsPath(name) + "/" + element(containerID)
	return ignoreNotFound(s.commit(ctx, f, []Op{deleteOp(path, AnyVersion)}, nil))
}

// putUnderRequest writes a child or grandchild of a request.
func (s *Store) putUnderRequest(ctx context.Context, name string, value any, path string) error {
	data, err := encodeRequest(value)
	if err != nil {
		return err
	}
	return retryOnConflict(ctx, func() error {
		_, request, err := s.backend.Get(ctx, requestPath(name), nil)
		if err != nil {
			return fmt.Errorf("read the request of framework %s: %w", name, err)
		}
		var ops []Op
		if parent, _ := splitPath(path); parent != requestPath(name) {
			folder, err := s.upsertOp(ctx, parent, nil)
			if err != nil {
				return err
			}
			ops = append(ops, folder)
		}
		write, err := s.upsertOp(ctx, path, data)
		if err != nil {
			return err
		}
		return s.commit(ctx, fence{}, ownedBy(uidOf(request), append(ops, write)), nil)
	})
}

// ErrInvalidLauncherRequest means that someone has stored a bad LauncherRequest.
var ErrInvalidLauncherRequest = errors.New("the stored LauncherRequest is invalid")

// LauncherRequest reads the cluster-wide settings, which start as the defaults.
func (s *Store) LauncherRequest(ctx context.Context) (framework.LauncherRequest, error) {
	request, _, err := s.readLauncherRequest(ctx)
	return request, err
}

func (s *Store) readLauncherRequest(ctx context.Context) (framework.LauncherRequest, Stat, error) {
	data, stat, err := s.backend.Get(ctx, requestsPath, nil)
	if err != nil {
		return framework.LauncherRequest{}, stat, fmt.Errorf("read the LauncherRequest: %w", err)
	}
	if len(data) == 0 {
		data = []byte("{}")
	}
	request, _, err := framework.Decode[framework.LauncherRequest](data, framework.JSON)
	if err != nil {
		return framework.LauncherRequest{}, stat, fmt.Errorf("%w: %w", ErrInvalidLauncherRequest, err)
	}
	return request, stat, nil
}

// UpdateLauncherRequest changes the cluster-wide settings by compare-and-set.
// Change is called again if another writer gets in between. An invalid stored
// request is left alone, since replacing it would lose the part not being changed.
func (s *Store) UpdateLauncherRequest(ctx context.Context, change func(*framework.LauncherRequest)) error {
	return retryOnConflict(ctx, func() error {
		request, stat, err := s.readLauncherRequest(ctx)
		if err != nil {
			return err
		}
		change(&request)
		data, err := json.Marshal(request)
		if err != nil {
			return err
		}
		return s.commit(ctx, fence{}, []Op{setOp(requestsPath, data, stat.Version)}, s.holds(ctx, requestsPath, data))
	})
}
