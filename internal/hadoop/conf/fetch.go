package conf

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	maxFileBytes = 16 << 20
	// maxFiles bounds one site file with its includes, and so ends an include cycle.
	maxFiles   = 64
	webTimeout = 10 * time.Second
)

// errAbsent marks a file that cannot be opened, for which an include may have a fallback.
var errAbsent = errors.New("cannot be opened")

func isWebURL(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://")
}

// locate returns the path or web address that a file names. Hadoop looks for a relative one on
// its class path, which begins with the settings' folder, and then beside the file that it began with.
// So that is the folder for a file in a subfolder too, and only then its own.
func (r *reader) locate(name, from string) (string, error) {
	u, err := url.Parse(name)
	switch {
	case isWebURL(name), filepath.IsAbs(name):
		return name, nil
	case err == nil && u.Scheme == "file" && u.Opaque == "":
		return u.Path, nil
	case strings.Contains(name, ":/"):
		return "", fmt.Errorf("%q %w: only files and http:// or https:// addresses can be included", name, errAbsent)
	}
	name = strings.TrimPrefix(name, "file:")
	inFolder := filepath.Join(r.dir, name)
	if _, err := os.Stat(inFolder); err == nil || isWebURL(from) {
		return inFolder, nil
	}
	return filepath.Join(filepath.Dir(from), name), nil
}

// fetch reads what locate has returned.
func (r *reader) fetch(location string) ([]byte, error) {
	r.files++
	if r.files > maxFiles {
		return nil, fmt.Errorf("%s: more than %d files are included; do they include each other?", location, maxFiles)
	}
	file, err := open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file, location)
}

func open(location string) (io.ReadCloser, error) {
	if !isWebURL(location) {
		file, err := os.Open(location)
		if err != nil {
			return nil, fmt.Errorf("%s %w: %w", location, errAbsent, errors.Unwrap(err))
		}
		return file, nil
	}
	// As in Java, a proxy in the environment does not apply.
	client := &http.Client{Timeout: webTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(location) //nolint:noctx // The timeout bounds it.
	if err != nil {
		return nil, fmt.Errorf("%s %w: %w", location, errAbsent, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s answers %s", location, response.Status), response.Body.Close())
	}
	return response.Body, nil
}

func readAll(file io.Reader, location string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", location, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", location, maxFileBytes)
	}
	return data, nil
}
