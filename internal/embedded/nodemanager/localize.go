package nodemanager

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/heddle/heddle/yarn"
)

// downloadTimeout bounds the fetching of one file.
const downloadTimeout = 10 * time.Minute

func checkFile(name string, file yarn.LocalFile) error {
	if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
		return fmt.Errorf("the file name %q is not a path inside the working folder", name)
	}
	source, err := url.Parse(file.URL)
	if err != nil {
		return fmt.Errorf("the file %q: %w", name, err)
	}
	local := source.Scheme == "file" && filepath.IsAbs(source.Path) && (source.Host == "" || source.Host == "localhost")
	remote := (source.Scheme == "http" || source.Scheme == "https") && source.Host != ""
	if !local && !remote {
		return fmt.Errorf("the file %q has the URL %q; allowed are file:///PATH, http:// and https://", name, source.Redacted())
	}
	return nil
}

// localize makes a file appear in the container's working folder.
func (m *Manager) localize(ctx context.Context, id, dir, name string, file yarn.LocalFile) error {
	// Through a Root, one file's link cannot lead another's name out of the folder.
	work, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer work.Close()
	if err := work.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	source, err := url.Parse(file.URL)
	if err != nil {
		return err
	}
	if source.Scheme != "file" {
		return m.linkDownload(ctx, id, file.URL, filepath.Join(work.Name(), name))
	}
	info, err := os.Stat(source.Path)
	if err != nil {
		return err
	}
	if modified := info.ModTime().UnixMilli(); file.ModifiedMillis > 0 && modified != file.ModifiedMillis {
		return fmt.Errorf("%s has changed: it was modified at %d, not %d", source.Path, modified, file.ModifiedMillis)
	}
	return work.Symlink(source.Path, name)
}

// linkDownload fetches a URL once for all the containers of an application.
// Each gets a hard link, so the sweeper may drop the cached name at any time.
func (m *Manager) linkDownload(ctx context.Context, id, source, target string) error {
	cached := m.dirs.join(downloadsDir, fmt.Sprintf("%x", sha256.Sum256([]byte(ApplicationOf(id)+" "+source))))
	if err := os.Link(cached, target); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	fetched := make(chan error, 1)
	m.tasks.Go(func() {
		_, err, _ := m.downloads.Do(cached, func() (any, error) { return nil, download(m.ctx, source, cached) })
		fetched <- err
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-fetched:
		if err != nil {
			return err
		}
		return os.Link(cached, target)
	}
}

func download(ctx context.Context, source, path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return err
	}
	request.Close = true
	// Left to itself the client would unpack a .gz file that is sent with a Content-Encoding.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", request.URL.Redacted(), response.Status)
	}
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o500))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // A draft that stays is swept like any download.
	if _, err := io.Copy(draft, response.Body); err != nil {
		return err
	}
	return draft.CloseAtomicallyReplace()
}

// ApplicationOf returns the id of a container's application, or "" if id is not a container's.
func ApplicationOf(id string) string {
	container, err := yarn.ParseContainerID(id)
	if err != nil {
		return ""
	}
	return container.Attempt.Application.String()
}
