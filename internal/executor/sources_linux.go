package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/executor/cache"
	"github.com/heddle/heddle/internal/executor/pyenv"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/protocol"
)

// sources puts a task's files in the container's folder. Each is completed in a
// staging folder, and then moved to its name.
type sources struct {
	container *container
	activity  *activity

	// present is the Spec whose sources are all in place, or nil.
	present *protocol.Spec
	// placed are the names in the container's folder that came from sources.
	placed []string
	// environments are in the order of their sources.
	environments []pyenv.Env
	// held are the shared entries that the sources came from.
	held []*cache.Entry
}

// origin is where a source is fetched from.
type origin interface {
	// fetch copies the file or folder to a path that does not exist.
	fetch(ctx context.Context, to string) error
	kind(ctx context.Context) (originKind, error)
	// identity tells it from any other origin, and version changes whenever its
	// content does. The version is empty if there is no telling.
	identity() string
	version(ctx context.Context) (string, error)
}

type originKind int

const (
	fileKind originKind = iota
	folderKind
	// environmentKind is a folder that has the marks of a Python environment.
	environmentKind
)

// fetchJob is one source on its way.
type fetchJob struct {
	source framework.Source
	origin origin
	spec   *protocol.Spec
	unpack bool
	stores stores
	// isEnvironment is set once it has turned out to be one.
	isEnvironment bool
}

func (s *sources) staged(name string) string {
	return filepath.Join(s.container.private("staging"), name)
}

func (s *sources) provide(ctx context.Context, spec *protocol.Spec, report func(framework.Activity, string)) error {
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
	s.activity = &activity{report: report}
	defer s.activity.end()
	for _, source := range list {
		began := time.Now()
		if err := s.add(ctx, source, spec); err != nil {
			return fmt.Errorf("source %s: %w", describe(source), err)
		}
		s.container.log.WithField("took", time.Since(began).Round(time.Millisecond)).Infof("Fetched %s", describe(source))
	}
	if !spec.Compat && slices.Contains(s.placed, spec.WorkingDir) {
		if err := s.linkInto(spec.WorkingDir); err != nil {
			return err
		}
	}
	s.present = spec
	return s.container.workFiles.Provided(s.placed)
}

// linkInto makes the other sources appear in the one that the command runs in,
// since YARN's users look for them in the working folder. Its own files come first.
func (s *sources) linkInto(workingDir string) error {
	for _, name := range s.placed {
		if name == workingDir {
			continue
		}
		err := os.Symlink(filepath.Join(s.container.dir, name), filepath.Join(s.container.dir, workingDir, name))
		if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.ENOTDIR) {
			return fmt.Errorf("link %s into the working folder: %w", name, err)
		}
	}
	return nil
}

func parseSources(locations []string) ([]framework.Source, error) {
	var list []framework.Source
	for _, location := range locations {
		source, err := framework.ParseSource(location)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(list, func(other framework.Source) bool { return other.Name == source.Name })
		if i >= 0 {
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
	s.environments = nil
	s.release()
	for _, name := range s.placed {
		if err := os.RemoveAll(filepath.Join(s.container.dir, name)); err != nil {
			return err
		}
	}
	s.placed = nil
	return nil
}

// add fetches one source. A file's name may hold a "#", so a final "#NAME" is read as an alias
// only if the path does not exist as written.
func (s *sources) add(ctx context.Context, source framework.Source, spec *protocol.Spec) error {
	err := s.addAs(ctx, source, spec)
	aliased, hasAlias := source.Aliased()
	if hasAlias && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)) {
		return s.addAs(ctx, aliased, spec)
	}
	return err
}

func (s *sources) addAs(ctx context.Context, source framework.Source, spec *protocol.Spec) error {
	if err := os.MkdirAll(s.staged(""), 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(s.staged(""))
	s.activity.begin(framework.Fetching, source.Name)
	from, err := s.originOf(source, spec)
	if err != nil {
		return err
	}
	kind, err := from.kind(ctx)
	if err != nil {
		return err
	}
	stem, isArchive := archive.Stem(cmp.Or(source.RealName, source.Name))
	j := &fetchJob{source: source, origin: from, spec: spec}
	j.unpack = source.Kind == framework.UploadDirSource || isArchive && kind == fileKind && !spec.Compat
	stage := s.stage
	if !spec.Compat && (j.unpack || kind == environmentKind) {
		stage = s.stageShared
	}
	staged, err := stage(ctx, j)
	if err != nil {
		return err
	}
	if !j.unpack || source.RealName != "" || source.Kind == framework.UploadDirSource {
		return s.placeSource(staged, source.Name, j)
	}
	if err := s.placeSource(staged, stem, j); err != nil {
		return err
	}
	if err := os.Symlink(stem, s.staged("link")); err != nil {
		return err
	}
	return s.place(s.staged("link"), source.Name)
}

func (s *sources) originOf(source framework.Source, spec *protocol.Spec) (origin, error) {
	switch source.Kind {
	case framework.HTTPSource:
		return newWebOrigin(source)
	case framework.UploadSource, framework.UploadDirSource:
		return uploadOrigin{link: s.container.link, hash: source.SHA256}, nil
	case framework.FileSource:
		return localOrigin(source.Path), nil
	default:
		return locateOnCluster(source, spec, s.container.link.fileSystems)
	}
}

// stage fetches and unpacks a source for this container alone.
func (s *sources) stage(ctx context.Context, j *fetchJob) (string, error) {
	fetched, unpacked := s.staged("fetched"), s.staged("unpacked")
	if err := j.origin.fetch(ctx, fetched); err != nil || !j.unpack {
		return fetched, err
	}
	s.activity.begin(framework.Unpacking, j.source.Name)
	defer os.Remove(fetched)
	return unpacked, classifySourceError(archive.Unpack(ctx, fetched, unpacked, archive.Limits{}))
}

func (s *sources) placeSource(staged, name string, j *fetchJob) error {
	if err := s.place(staged, name); err != nil || !j.isEnvironment {
		return err
	}
	if python, found := pyenv.Find(filepath.Join(s.container.dir, name)); found {
		s.environments = append(s.environments, python)
	}
	return nil
}

// place moves a staged source to its name. The name must be free, or an empty folder such as
// the tmp that YARN makes.
func (s *sources) place(staged, name string) error {
	path := filepath.Join(s.container.dir, name)
	if _, err := os.Lstat(path); err == nil && (slices.Contains(s.placed, name) || syscall.Rmdir(path) != nil) {
		return badSpec(fmt.Errorf("the name %q is taken by another source or by a file of the container", name))
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	s.placed = append(s.placed, name)
	return nil
}

// classifySourceError marks the errors that lie with a source and not with the machine.
func classifySourceError(err error) error {
	for _, fault := range []error{fs.ErrNotExist, fs.ErrPermission, syscall.ENOTDIR, archive.ErrInvalid, archive.ErrTooLarge, hdfs.ErrUnsupported} {
		if errors.Is(err, fault) {
			return badSpec(err)
		}
	}
	return err
}
