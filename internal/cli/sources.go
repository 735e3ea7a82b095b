package cli

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/base/text"
)

// upload sends one of a job's files, which messages call name, and returns its hash.
func (s *session) upload(ctx context.Context, j *job, name string, content *os.File, bytes int64) (string, error) {
	if j.dryRun { // The server does not look for the upload, but the hash tells it whether the source has changed.
		hash := sha256.New()
		_, err := io.Copy(hash, io.NewSectionReader(content, 0, bytes))
		return hex.EncodeToString(hash.Sum(nil)), err
	}
	if limit := s.info.Limits.MaxUploadBytes; limit > 0 && bytes > limit {
		return "", invalid("%s has %s, and the server takes at most %s; put it on HDFS or a web server, and name its URL", name, text.Size(bytes), text.Size(limit))
	}
	console := s.app.console
	if !console.err.terminal {
		console.say("Uploading %s (%s)", name, text.Size(bytes))
	}
	defer console.setStatus("")
	// It is read twice: for its hash, and to be sent.
	return s.api().Upload(ctx, &progressReader{file: content, report: func(read int64) {
		console.setStatus(fmt.Sprintf("Uploading %s (%s): %d%%", name, text.Size(bytes), min(100, 50*read/max(bytes, 1))))
	}}, bytes)
}

// progressReader reports how much of a file has been read.
type progressReader struct {
	file   *os.File
	read   atomic.Int64
	report func(read int64)
}

func (m *progressReader) ReadAt(into []byte, offset int64) (int, error) {
	n, err := m.file.ReadAt(into, offset)
	m.report(m.read.Add(int64(n)))
	return n, err
}

// shipSources replaces each source that is a local path by its upload.
func (s *session) shipSources(ctx context.Context, j *job) error {
	shipped := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(j.descriptor.TaskRoles)) {
		locations := j.descriptor.TaskRoles[name].TaskService.SourceLocations
		for i, location := range locations {
			local, alias, err := s.findSource(strings.TrimSpace(location), j.dir)
			if err == nil && local != "" && shipped[local] == "" {
				shipped[local], err = s.ship(ctx, j, local, shipOptions{})
			}
			j.shipped = append(j.shipped, local)
			switch {
			case err != nil:
				return fmt.Errorf("source %q of role %s: %w", location, name, err)
			case alias != "":
				locations[i] = shipped[local] + "/#" + alias
			case local != "":
				locations[i] = shipped[local]
			}
		}
	}
	return nil
}

// findSource is localPath for a source that may end in "#NAME". A file that has
// the "#" in its own name comes first.
func (s *session) findSource(location, dir string) (local, alias string, err error) {
	local, err = s.localPath(location, dir)
	cut := strings.LastIndexByte(location, '#')
	if cut < 0 || exists(local) {
		return local, "", err
	}
	file, _ := s.localPath(location[:cut], dir) // If it is missing too, the first error tells.
	if !exists(file) {
		return local, "", err
	}
	alias = strings.TrimRight(location[cut+1:], "/")
	if _, ok := (framework.Source{Path: "file#" + alias}).Aliased(); !ok {
		return "", "", invalid("%q after the # must be one name for the container's folder, as in env.tar.gz#env", alias)
	}
	return file, alias, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// localPath is the file that a source names on this machine, or "" if the
// source is for the cluster to fetch.
func (s *session) localPath(location, dir string) (string, error) {
	if location == "" || strings.Contains(location, ":/") {
		return "", nil
	}
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(location, "~/") {
		location = filepath.Join(home, location[2:])
	} else if filepath.IsAbs(location) {
		// To FrameworkLauncher such a path was on HDFS, and it may still be.
		_, err := os.Stat(location)
		if s.info.LauncherCompat && s.info.HDFS != "" || err != nil && (s.info.HDFS != "" || !s.sharesMachine()) {
			return "", nil
		}
	} else if _, err := os.Stat(filepath.Join(dir, location)); err == nil {
		location = filepath.Join(dir, location)
	} else if _, elsewhere := os.Stat(location); elsewhere != nil {
		return "", invalid("%w", err)
	}
	return filepath.Abs(location)
}

// ship sends a file or a folder, and returns its location.
func (s *session) ship(ctx context.Context, j *job, local string, how shipOptions) (string, error) {
	stat, err := os.Stat(local)
	if err != nil {
		return "", invalid("%w", err)
	}
	var content *os.File
	kind := framework.UploadSource
	switch {
	case filepath.Base(local) == gitFolder, stat.IsDir() && isInGitFolder(local):
		err = invalid("%s is never shipped; to send a repository, name a file that `git bundle` made", gitFolder)
	case stat.IsDir():
		kind = framework.UploadDirSource
		s.app.console.setStatus("Packing " + local)
		how.job = j
		content, err = s.pack(ctx, local, how)
	case stat.Mode().IsRegular():
		if name, _ := j.secretIn(local, stat); name != "" {
			s.app.console.warn(fmt.Sprintf("the source %s holds the value of secret %s, and is shipped unencrypted; have the task read $%[2]s instead", filepath.Base(local), name))
		}
		content, err = os.Open(local)
	default:
		err = invalid("%s is neither a file nor a folder", local)
	}
	if err != nil {
		return "", err
	}
	defer content.Close()
	stat, err = content.Stat()
	if err != nil {
		return "", err
	}
	hash, err := s.upload(ctx, j, filepath.Base(local), content, stat.Size())
	return framework.UploadLocation(kind, hash, filepath.Base(local)), err
}

// pack returns an archive of a folder in a file that has no name.
func (s *session) pack(ctx context.Context, dir string, how shipOptions) (*os.File, error) {
	note := func(message string) { s.app.console.say("%s: %s", filepath.Base(dir), message) }
	filter, err := newShipFilter(dir, how, note)
	if err != nil {
		return nil, err
	}
	options := archive.PackOptions{
		Limits: how.limits, Note: note,
		Skip: func(item archive.Item) (bool, error) { return filter.skips(ctx, item) },
	}
	file, err := os.CreateTemp("", "heddle-*")
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriter(file)
	err = errors.Join(os.Remove(file.Name()), archive.Pack(buffered, dir, options), buffered.Flush())
	if errors.Is(err, archive.ErrLink) {
		err = invalid("%w; mend the link, or list it in %s", err, ignoreFile)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// pointToSources warns of a command that names a source by a relative path. On this
// machine the command runs in the caller's folder, but sources are in the container's.
func (s *session) pointToSources(service *framework.TaskService) {
	for _, location := range service.SourceLocations {
		source, _ := framework.ParseSource(location) // A bad one has drawn a warning, and has no name.
		source, _ = source.Aliased()
		name, _ := archive.Stem(source.Name)
		if words := " " + strings.ReplaceAll(service.EntryPoint, "./", ""); name != "" && !exists(name) && strings.Contains(words, " "+name+"/") {
			s.app.console.warn(fmt.Sprintf("the command runs in your folder, which has no %s; write $HEDDLE_CONTAINER_DIR/%[1]s, or give --no-folder", name))
		}
	}
}

// isTooBroadToShip is true of the folders that hold far more than a project, keys included.
func isTooBroadToShip(dir string) bool {
	home, _ := os.UserHomeDir() // Without one, only the root counts.
	return dir == "/" || dir == filepath.Clean(home)
}

// shipCurrentFolder makes a command run in a copy of the caller's folder.
func (s *session) shipCurrentFolder(ctx context.Context, j *job, here string) error {
	service, limit := &j.descriptor.TaskRoles[commandRole].TaskService, j.flags.maxFolder
	limitMB, err := framework.ParseMemoryMB(limit)
	if err != nil || limitMB < 1 {
		return invalid("--max-folder-size is %q, but must be a size such as 256Mi or 2Gi", limit)
	}
	if isTooBroadToShip(here) {
		return invalid("the current folder is shipped to the nodes, and %s is no folder to ship: change to your project's, or give --no-folder", here)
	}
	how := shipOptions{limits: archive.Limits{Bytes: int64(limitMB) << 20}, codeOnly: true, tellOfVenvs: len(j.shipped) == 0}
	location, err := s.ship(ctx, j, here, how)
	if errors.Is(err, archive.ErrTooLarge) && len(j.shipped) > 0 {
		// A packed environment is mostly made in the project's folder, and has been sent already.
		how.without = j.shipped
		location, err = s.ship(ctx, j, here, how)
	}
	if errors.Is(err, archive.ErrTooLarge) {
		return invalid("the current folder is shipped to the nodes, but holds more than %s: "+
			"list what should stay behind in %s, raise --max-folder-size, or give --no-folder", text.Size(how.limits.Bytes), ignoreFile)
	}
	service.SourceLocations = append(service.SourceLocations, location)
	service.WorkingDir = filepath.Base(here)
	return err
}
