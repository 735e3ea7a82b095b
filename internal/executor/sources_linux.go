package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/archive"
	"github.com/heddle/heddle/internal/control"
)

// sources puts a task's files in the container's folder. Each is completed in a
// staging folder, and then moved to its name.
type sources struct {
	dir, staging string
	link         *link
	log          logrus.FieldLogger

	activity *activity
	// present is the Spec whose sources are all in place, or nil.
	present *control.Spec
	// placed are the names in dir that came from sources.
	placed []string
}

func newSources(c *container, link *link) *sources {
	return &sources{dir: c.dir, staging: c.private("staging"), link: link, log: c.log}
}

// close removes what a fetch has left half done.
func (s *sources) close() { _ = os.RemoveAll(s.staging) }

func (s *sources) provide(ctx context.Context, spec *control.Spec, tell func(framework.Activity, string)) error {
	if s.present != nil && s.present.ServiceVersion == spec.ServiceVersion && slices.Equal(s.present.Sources, spec.Sources) {
		return nil
	}
	list, err := parseSources(spec.Sources)
	if err != nil {
		return badSpec(err)
	}
	if err := s.clear(); err != nil {
		return fmt.Errorf("remove the last version's sources: %w", err)
	}
	s.activity = &activity{tell: tell}
	defer s.activity.end()
	for _, source := range list {
		began := time.Now()
		if err := s.add(ctx, source, spec); err != nil {
			return fmt.Errorf("source %s: %w", describe(source), err)
		}
		s.log.WithField("took", time.Since(began).Round(time.Millisecond)).Infof("Fetched %s", describe(source))
	}
	s.present = spec
	return nil
}

func parseSources(locations []string) ([]framework.Source, error) {
	var list []framework.Source
	for _, location := range locations {
		source, err := framework.ParseSource(location)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(list, func(other framework.Source) bool { return other.Name == source.Name }); i >= 0 {
			return nil, fmt.Errorf("the sources %s and %s are both named %q", describe(list[i]), describe(source), source.Name)
		}
		list = append(list, source)
	}
	return list, nil
}

// describe names a source without the password or signature that a URL may hold.
func describe(source framework.Source) string {
	switch source.Kind {
	case framework.HTTPSource:
		return source.Host + source.Path
	case framework.UploadSource, framework.UploadDirSource:
		return source.Name + " (uploaded)"
	default:
		return source.Location
	}
}

func (s *sources) clear() error {
	s.present = nil
	for _, name := range s.placed {
		if err := os.RemoveAll(filepath.Join(s.dir, name)); err != nil {
			return err
		}
	}
	s.placed = nil
	return nil
}

func (s *sources) add(ctx context.Context, source framework.Source, spec *control.Spec) error {
	if err := os.MkdirAll(s.staging, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(s.staging)
	s.activity.begin(framework.Fetching, source.Name)
	fetched := filepath.Join(s.staging, "fetched")
	if err := s.fetch(ctx, source, spec, fetched); err != nil {
		return err
	}
	info, err := os.Stat(fetched)
	if err != nil {
		return err
	}
	stem, isArchive := archive.Stem(source.Name)
	switch {
	case source.Kind == framework.UploadDirSource:
		return s.unpack(ctx, fetched, source.Name)
	case !isArchive || spec.Compat || info.IsDir():
		return s.place(fetched, source.Name)
	}
	if err := s.unpack(ctx, fetched, stem); err != nil {
		return err
	}
	link := filepath.Join(s.staging, "link")
	if err := os.Symlink(stem, link); err != nil {
		return err
	}
	return s.place(link, source.Name)
}

func (s *sources) fetch(ctx context.Context, source framework.Source, spec *control.Spec, to string) error {
	switch {
	case source.Kind == framework.HTTPSource:
		return fetchURL(ctx, source.Location, to)
	case source.Kind == framework.UploadSource, source.Kind == framework.UploadDirSource:
		return s.link.fetchUpload(ctx, source.SHA256, to)
	case source.Kind == framework.HDFSSource, source.Kind == framework.DefaultSource && spec.HDFS != "":
		return fetchHDFS(ctx, source, spec, to)
	case !filepath.IsAbs(source.Path):
		return badSpec(errors.New("a path that is read on the node must be absolute"))
	default:
		return blame(copyLocal(ctx, source.Path, to))
	}
}

func (s *sources) unpack(ctx context.Context, file, name string) error {
	s.activity.begin(framework.Unpacking, name)
	unpacked := filepath.Join(s.staging, "unpacked")
	if err := archive.Unpack(ctx, file, unpacked, archive.Limits{}); err != nil {
		return blame(err)
	}
	return s.place(unpacked, name)
}

// place replaces only an empty folder, such as the tmp that YARN makes.
func (s *sources) place(staged, name string) error {
	path := filepath.Join(s.dir, name)
	if _, err := os.Lstat(path); err == nil && (slices.Contains(s.placed, name) || syscall.Rmdir(path) != nil) {
		return badSpec(fmt.Errorf("the name %q is taken by another source or by a file of the container", name))
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	s.placed = append(s.placed, name)
	return nil
}

// blame marks the errors that lie with a source and not with the machine.
func blame(err error) error {
	for _, fault := range []error{fs.ErrNotExist, fs.ErrPermission, syscall.ENOTDIR, archive.ErrInvalid, archive.ErrTooLarge} {
		if errors.Is(err, fault) {
			return badSpec(err)
		}
	}
	return err
}
