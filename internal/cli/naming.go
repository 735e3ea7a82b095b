package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// origin is where a descriptor came from.
type origin struct {
	// place is HOST:PATH, and is stored with the job.
	place string
	// file is the absolute path. It is empty for a command or a pipe, since nothing shows
	// that a later one is the same job.
	file string
}

// originOfFile resolves the links to the file's folder, but not the file itself: two
// projects may link to one template, and each has its own sources beside it.
func originOfFile(file string) origin {
	stat, err := os.Stat(file)
	path, absErr := filepath.Abs(file)
	dir, linkErr := filepath.EvalSymlinks(filepath.Dir(path))
	// Behind /dev/stdin and its like there may be a regular file, but each time another.
	isDevice := strings.HasPrefix(dir, "/proc/") || dir == "/dev" || dir == "/dev/fd"
	if file == "-" || errors.Join(err, absErr, linkErr) != nil || !stat.Mode().IsRegular() || isDevice {
		return originHere("a pipe")
	}
	path = filepath.Join(dir, filepath.Base(path))
	return origin{place: placeOf(path), file: path}
}

func originHere(what string) origin {
	here, _ := os.Getwd() // The place then names only the host.
	return origin{place: what + " in " + placeOf(here)}
}

// placeOf escapes what is not UTF-8, so that two such paths stay apart.
func placeOf(path string) string {
	host, _ := os.Hostname() // The path alone still tells most files apart.
	return strings.Trim(fmt.Sprintf("%q", host+":"+path), `"`)
}

// names are those that a job may get which was given none, the plainest first. Those of a
// file depend only on its path, so its next submission finds the same job.
func (o origin) names(base string) []string {
	if o.file == "" {
		return []string{base, withRandomEnd(base)}
	}
	withFolder := fmt.Sprintf("%s-%.40s", base, nameOf(filepath.Base(filepath.Dir(o.file))))
	return []string{base, withFolder, fmt.Sprintf("%s-%.4x", withFolder, sha256.Sum256([]byte(o.place)))}
}

// holder is what had a name when it was looked up.
type holder struct {
	name string
	// taken is false for a free name. For another user's job nothing else may be known.
	taken bool
	user  string
	place string
	// version is the one that was written there.
	version int
	live    bool
	etag    string
	// numbered says that a number was added to the name.
	numbered bool
}

func (s *session) lookUp(ctx context.Context, name string) (holder, error) {
	// The ETag is read first. If the job changes before the second reading, a write is refused.
	now, err := s.api().Tasks(ctx, name, client.TaskOptions{Limit: -1})
	var request framework.Request
	if err == nil {
		request, err = s.api().Request(ctx, name)
	}
	switch {
	case errors.Is(err, client.ErrNotFound):
		return holder{name: name}, nil
	case errors.Is(err, client.ErrForbidden) && !strings.Contains(name, "~"): // Another name would not open a namespace.
		return holder{name: name, taken: true}, nil
	case err != nil:
		return holder{}, err
	}
	return holder{
		name: name, taken: true, user: now.Summary.UserName, place: ptr.Value(request.Origin).Place, etag: now.ETag,
		version: ptr.Value(request.Origin).Version,
		live:    now.Status.FrameworkState != framework.FrameworkCompleted && now.Summary.ExecutionType != framework.Stop,
	}, nil
}

// owns reports whether what holds a name is an earlier submission of this job.
func (j *job) owns(h holder) bool {
	sameFile := j.origin.file != "" && h.place == j.origin.place
	return h.user == j.descriptor.User.Name && (j.named || sameFile)
}

// mayStartAt reports whether a name is free, or held by an ended job of the same user.
func (j *job) mayStartAt(h holder) bool {
	return !h.taken || !h.live && h.user == j.descriptor.User.Name
}

// takesOver reports whether the job would follow one from elsewhere, under a derived name.
func (j *job) takesOver(h holder) bool { return h.taken && !j.named && !j.owns(h) }

// continues reports whether the job would update its earlier submission, or go on with its outputs.
func (j *job) continues(h holder) bool {
	version := j.descriptor.Version
	return j.owns(h) && (h.live || j.flags.resume || version != 0 && version != h.version)
}

// findName returns the holder of the name that a job is to have. It gets the plainest that it
// can, since that is the one that a script waits for: an ended job that kept it would report
// its own result as this one's.
func (s *session) findName(ctx context.Context, j *job) (holder, error) {
	if j.named {
		return s.lookUp(ctx, j.name)
	}
	var first *holder
	names := j.origin.names(j.name)
	for _, name := range names {
		h, err := s.lookUp(ctx, name)
		if err != nil || j.continues(h) {
			return h, err
		}
		if j.mayStartAt(h) && first == nil {
			first = &h
		}
	}
	if first == nil {
		return holder{}, fmt.Errorf("other jobs have the names %s; give this one a --name", strings.Join(names, ", "))
	}
	return *first, nil
}

// findIdleName is findName for a job that must disturb no live one. If that has the name, a
// number is added, unless --name gave it.
func (s *session) findIdleName(ctx context.Context, j *job) (holder, error) {
	h, err := s.findName(ctx, j)
	for base, number := h.name, 2; err == nil && !j.mayStartAt(h); number++ {
		if j.flags.name != "" {
			return h, fmt.Errorf("%s job %s exists; stop or delete it, or give another --name", h.whose(), h.name)
		}
		if j.flags.resume {
			return h, fmt.Errorf("%s job %s is in the way, and under another name there would be nothing to resume; stop it first", h.whose(), h.name)
		}
		h, err = s.lookUp(ctx, fmt.Sprintf("%s-%d", base, number))
		h.numbered = true
	}
	return h, err
}

func (h holder) whose() string {
	if h.user == "" {
		return "another user's"
	}
	return h.user + "'s"
}

func (h holder) source() string { return printable(cmp.Or(h.place, "elsewhere")) }

// tellName says so if a job does not have the name that its user would expect.
func (s *session) tellName(j *job, to holder) {
	switch {
	case to.name == j.name:
	case to.numbered:
		s.app.console.say("The name %s is in use, so this job is %s.", j.name, to.name)
	case j.owns(to) && to.live:
		s.app.console.say("This file's job is %s, not %s.", to.name, j.name)
	default:
		s.app.console.say("The name %s is held by a job from elsewhere, so this one is %s. To mean that one, give --name %[1]s.", j.name, to.name)
	}
	if j.takesOver(to) {
		s.app.console.say("The last run of %s came from %s. This is a new run under that name.", to.name, to.source())
	}
}
