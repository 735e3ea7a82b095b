package places

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/heddle/heddle/internal/hadoop/rpc"
	"github.com/heddle/heddle/internal/outputs"
)

const (
	// In the folder of all outputs on HDFS, as in /tmp, each user makes and removes their own.
	commonMode  = 0o1777
	privateMode = 0o700
	chosenMode  = 0o755
)

// ErrUnusable marks an outputDir that would fail again.
var ErrUnusable = errors.New("cannot use the job's outputDir")

// Survey returns the place with what it holds before the run's first task. That must be
// saved before the run starts.
func (p Places) Survey(ctx context.Context, place *outputs.Place) (*outputs.Place, error) {
	if !place.Chosen || place.Found != "" {
		return place, nil
	}
	empty, err := p.isEmpty(ctx, place)
	surveyed := *place
	switch {
	case errors.Is(err, fs.ErrNotExist):
		surveyed.Found = outputs.FoundNothing
	case err != nil && place.Kind == outputs.OnHDFS && !errors.Is(err, fs.ErrPermission) && !refusesProxy(err):
		return place, fmt.Errorf("look at the job's outputDir: %w", err)
	case empty:
		surveyed.Found = outputs.FoundEmpty
	default:
		surveyed.Found = outputs.FoundInUse
	}
	return &surveyed, nil
}

func (p Places) isEmpty(ctx context.Context, place *outputs.Place) (bool, error) {
	if place.Kind == outputs.OnHDFS {
		if p.HDFS == nil {
			return false, errNoHDFS
		}
		files := p.HDFS.As(place.User)
		info, err := files.Stat(ctx, place.Path)
		if err != nil || !info.IsDir() {
			return false, err
		}
		held, err := files.List(ctx, place.Path)
		return err == nil && len(held) == 0, err
	}
	if place.Account == "" {
		return isEmptyFolder(place.Path)
	}
	account, err := p.accountOf(place)
	if err != nil {
		return false, err
	}
	return as(account, func() (bool, error) { return isEmptyFolder(place.Path) })
}

func isEmptyFolder(path string) (bool, error) {
	dir, err := os.Open(path + "/.") // The end refuses a pipe, which would wait for a writer.
	if err != nil {
		return false, err
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF), nil
}

var errNoHDFS = errors.New("this server has no HDFS")

// Make makes a place for a descriptor with the given outputDir. It may be repeated. A
// Shared folder is left to the tasks, so that it is theirs, unless they may not make it.
func (p Places) Make(ctx context.Context, place *outputs.Place, outputDir string) error {
	if err := p.Check(outputDir); err != nil {
		return fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	var err error
	switch {
	case place.Kind == outputs.OnServer && p.Blobs != nil:
		err = os.MkdirAll(p.Blobs.OutputsDir(place.Path), privateMode)
	case place.Account != "" && !place.Chosen, place.CopyOf != "":
		err = p.makeShared(ctx, place)
	case place.Kind != outputs.OnHDFS:
	case p.HDFS == nil:
		err = errNoHDFS
	case place.Chosen:
		err = p.HDFS.As(place.User).MkdirAll(ctx, place.Path, chosenMode)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrInvalid) {
			return fmt.Errorf("%w as user %s: %w", ErrUnusable, place.User, err)
		}
	default:
		err = p.makeOnHDFS(ctx, place)
	}
	if err != nil && !refusesProxy(err) {
		return fmt.Errorf("make the output folder %s: %w", p.Name(place), err)
	}
	return nil
}

// refusesProxy reports whether the server may not act as the job's user. That is left to
// the submission, which fails for the same reason and ends the job.
func refusesProxy(err error) bool {
	remote, ok := errors.AsType[*rpc.RemoteError](err)
	return ok && remote.Exception() == "AuthorizationException"
}

// makeOnHDFS has the user make the folder, since only HDFS's superuser could give it away.
// The server needs no right of its own there: it always acts as the user, as it does to
// submit the job.
func (p Places) makeOnHDFS(ctx context.Context, place *outputs.Place) error {
	if err := p.HDFS.MkdirAll(ctx, path.Dir(place.Path), commonMode); err != nil {
		return err
	}
	files := p.HDFS.As(place.User)
	if err := files.MkdirAll(ctx, place.Path, privateMode); err != nil {
		return err
	}
	// This fails if another user has made a folder of that name first.
	return files.Chmod(ctx, place.Path, privateMode)
}
