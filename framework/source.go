package framework

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// SourceKind says where a source is fetched from.
type SourceKind string

// The kinds of source.
const (
	// DefaultSource is a bare path, which is on the cluster's default file system.
	DefaultSource SourceKind = "default"
	// HDFSSource is an hdfs:// URL.
	HDFSSource SourceKind = "hdfs"
	// ViewFSSource is a viewfs:// URL, whose host names one of Hadoop's mount tables.
	ViewFSSource SourceKind = "viewfs"
	// FileSource is a file:// URL, which is read on the task's node.
	FileSource SourceKind = "file"
	// HTTPSource is an http:// or https:// URL.
	HTTPSource SourceKind = "http"
	// UploadSource is a file that was uploaded to the service.
	UploadSource SourceKind = "upload"
	// UploadDirSource is an uploaded tar.gz of a folder's contents.
	UploadDirSource SourceKind = "upload-dir"
)

// Source is a file or folder that appears in a task's working directory.
type Source struct {
	Kind SourceKind
	// Location is the text as written, less surrounding space and final slashes.
	Location string
	// Host is a URL's host:port. It is empty in hdfs:///path.
	Host string
	// Path is empty for uploads. As in Hadoop, only HTTP paths are percent-decoded.
	Path string
	// SHA256 is an upload's hash, in lower-case hex.
	SHA256 string
	// Name is what the source is called in the container. It is one path element.
	Name string
	// RealName is the name of the file itself, if "#NAME" has given it another.
	RealName string
}

// Aliased reads a path that ends in "#NAME" as YARN does: the file before the "#", renamed to
// NAME. ParseSource does not, since a file's own name may hold a "#"; use Aliased when the
// path does not exist as written. It reports false if the path has no such ending.
func (s Source) Aliased() (Source, bool) {
	cut := strings.LastIndexByte(s.Path, '#')
	if cut < 0 || s.Kind == HTTPSource {
		return s, false
	}
	file, alias := strings.TrimRight(s.Path[:cut], "/"), s.Path[cut+1:]
	if checkSourceName(alias) != nil || checkSourceName(path.Base(file)) != nil {
		return s, false
	}
	s.Path = file
	s.Name = path.Base(file)
	s.rename(alias)
	return s, true
}

func (s *Source) rename(alias string) {
	s.RealName = s.Name
	s.Name = alias
}

// UploadLocation is the source location of an upload. The kind is UploadSource
// or UploadDirSource. "/#NAME" may be added, to give it another name.
func UploadLocation(kind SourceKind, sha256, name string) string {
	return string(kind) + ":///" + sha256 + "/" + name
}

var (
	schemePattern = lazy.Regexp(`^([A-Za-z][A-Za-z0-9+.-]*):/`)
	uploadPattern = lazy.Regexp(`^/([0-9a-f]{64})/([^/]+)(?:/#([^/]+))?$`)
)

// ParseSource reads one of a task service's sourceLocations.
func ParseSource(location string) (Source, error) {
	source, err := splitSource(strings.TrimSpace(location))
	if err == nil {
		err = checkSourceName(source.Name)
	}
	if err != nil {
		return Source{}, fmt.Errorf("source %q %w", location, err)
	}
	return source, nil
}

func splitSource(location string) (Source, error) {
	if strings.ContainsRune(location, 0) {
		return Source{}, errors.New("holds a NUL byte")
	}
	source := Source{Kind: DefaultSource, Location: strings.TrimRight(location, "/")}
	source.Path = source.Location
	if match := schemePattern().FindStringSubmatch(location); match != nil {
		source.Kind = SourceKind(strings.ToLower(match[1]))
		source.Host, source.Path = splitAuthority(source.Location[len(match[1])+1:])
	}
	source.Name = path.Base(source.Path)

	switch source.Kind {
	case DefaultSource, HDFSSource, ViewFSSource:
	case FileSource:
		if source.Host != "" && source.Host != "localhost" {
			return Source{}, errors.New("names a host; write file:///absolute/path")
		}
	case HTTPSource, "https":
		address, err := url.Parse(source.Location)
		if err != nil || address.Host == "" {
			return Source{}, errors.New("is not a valid URL")
		}
		source = Source{Kind: HTTPSource, Location: source.Location, Host: address.Host, Path: address.Path, Name: path.Base(address.Path)}
		// pip's "#sha256=…" and the like are no names.
		if address.Fragment != "" && !strings.Contains(address.Fragment, "=") {
			source.rename(address.Fragment)
		}
	case UploadSource, UploadDirSource:
		match := uploadPattern().FindStringSubmatch(source.Path)
		if match == nil || source.Host != "" {
			return Source{}, fmt.Errorf("must read %s", UploadLocation(source.Kind, "SHA256", "NAME"))
		}
		source.Path = ""
		source.SHA256 = match[1]
		source.Name = match[2]
		if match[3] != "" {
			source.rename(match[3])
		}
	default:
		return Source{}, fmt.Errorf("has the scheme %s; use a path or hdfs://, viewfs://, file://, http:// or https://", source.Kind)
	}
	return source, nil
}

// splitAuthority takes what follows a scheme's colon: "//host/path" or "/path".
func splitAuthority(rest string) (host, path string) {
	rest, hasAuthority := strings.CutPrefix(rest, "//")
	if !hasAuthority {
		return "", rest
	}
	host, path, _ = strings.Cut(rest, "/")
	return host, "/" + path
}

const maxFileNameBytes = 255

func checkSourceName(name string) error {
	switch {
	case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00"):
		return errors.New("must end in the name of a file or folder")
	case len(name) > maxFileNameBytes:
		return fmt.Errorf("ends in a name of more than %d bytes", maxFileNameBytes)
	}
	return nil
}
