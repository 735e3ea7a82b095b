package places

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/internal/outputs"
)

// accountOf returns the Unix user whose rights bound what the server does in a place.
func (p Places) accountOf(place *outputs.Place) (accounts.Account, error) {
	if p.Accounts == nil {
		return accounts.Account{}, fmt.Errorf("%w %s, which is on the machine of an embedded cluster", ErrUnseen, place.Path)
	}
	account, err := p.Accounts.Find(place.Account)
	if !accounts.IsRefusal(err) {
		return account, err
	}
	if place.Chosen {
		return account, fmt.Errorf("%w %s, since it can no longer act as the Unix user %s", ErrClosed, place.Path, place.Account)
	}
	// Outputs outlast their user's account. The server made this folder, so its owner was that account.
	info, err := os.Lstat(place.Path)
	if err != nil {
		return account, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return accounts.Account{Name: place.Account, UID: int(owner.Uid), GID: int(owner.Gid)}, nil
}

// openAs opens a place that a Unix user controls. All that is done in it has that user's rights,
// so neither a link nor the path itself leads to anything that the user could not reach.
func (p Places) openAs(place *outputs.Place) (outputs.Tree, error) {
	account, err := p.accountOf(place)
	if err != nil {
		return nil, err
	}
	var root *os.Root
	err = account.Do(func() (err error) {
		dir := place.Path
		if place.Chosen {
			dir, err = filepath.EvalSymlinks(dir)
		}
		if err == nil {
			root, err = openWithoutLink(dir)
		}
		return err
	})
	if err != nil {
		return nil, p.unopened(place, err)
	}
	if place.Chosen && !isAtItsName(root) {
		return nil, errors.Join(fmt.Errorf("%w %s, which leads into /proc", ErrClosed, place.Path), root.Close())
	}
	return treeAs{outputs.FolderOf(root), account}, nil
}

// isAtItsName rules out /proc, where the server's thread is let into the server's own open
// folders and memory, whichever user it acts as.
func isAtItsName(root *os.Root) bool {
	dir, err := root.Open(".")
	if err != nil {
		return false
	}
	defer dir.Close()
	actual, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())))
	return err == nil && actual == root.Name() && !Overlap(actual, "/proc")
}

// makeShared makes a default place, if it is a Unix user's or starts as a copy.
func (p Places) makeShared(ctx context.Context, place *outputs.Place) error {
	if _, err := os.Lstat(place.Path); err == nil || place.CopyOf == "" {
		return p.makeFor(place)
	}
	// The place gets its name last, so that no later attempt copies old files over the job's own.
	draft := *place
	draft.Path += ".copy"
	if err := p.makeFor(&draft); err != nil {
		return err
	}
	if err := p.copyEarlier(ctx, &draft); err != nil {
		return err
	}
	return os.Rename(draft.Path, place.Path)
}

// makeFor closes the folder to all but its account.
func (p Places) makeFor(place *outputs.Place) error {
	if place.Account == "" {
		return os.MkdirAll(place.Path, privateMode)
	}
	account, err := p.accountOf(place)
	if err != nil {
		return err
	}
	if err := accounts.MakePassage(filepath.Dir(place.Path)); err != nil {
		return err
	}
	// Where the user may, the user makes it, since on NFS root often may not.
	_ = account.Do(func() error { return os.Mkdir(place.Path, privateMode) })
	if err := account.GiveFolder(place.Path); err != nil {
		return err
	}
	_, err = as(account, func() (fs.FileInfo, error) { return os.Stat(place.Path) })
	if errors.Is(err, fs.ErrPermission) {
		_ = syscall.Rmdir(place.Path) // It is empty, unless an earlier attempt could reach it.
		return fmt.Errorf("%w: the Unix user %s cannot enter %s; an admin can open the folders above it, or choose another --output-root",
			ErrUnusable, account.Name, filepath.Dir(place.Path))
	}
	return err
}

// copyEarlier fills a place with the outputs of the run that it resumes, which the place's account
// cannot reach where they are. If it is cut short, the next call goes on from there.
func (p Places) copyEarlier(ctx context.Context, place *outputs.Place) error {
	from, err := p.Open(&outputs.Place{Kind: outputs.Shared, Path: place.CopyOf, Account: place.CopyOfAccount}, Person)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := p.Open(place, Person)
	if err != nil {
		return err
	}
	defer to.Close()
	entries, err := outputs.Walk(ctx, from, ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyEntry(ctx, from, to, entry); err != nil {
			return fmt.Errorf("copy %s from the earlier run: %w", entry.Name, err)
		}
	}
	return nil
}

func copyEntry(ctx context.Context, from, to outputs.Tree, entry outputs.Entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if copied, err := to.Stat(ctx, entry.Name); err == nil && copied == entry {
		return nil
	}
	if !entry.Mode.IsRegular() {
		return to.Create(ctx, entry, nil)
	}
	content, err := from.Open(ctx, entry.Name, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	// A file that takes longer than one of the service's steps would otherwise never arrive.
	return to.Create(context.WithoutCancel(ctx), entry, content)
}

// treeAs is a local Tree that is used with an account's rights.
type treeAs struct {
	tree    outputs.Tree
	account accounts.Account
}

func as[T any](account accounts.Account, work func() (T, error)) (result T, err error) {
	err = account.Do(func() (err error) {
		result, err = work()
		return err
	})
	return result, err
}

func (t treeAs) Stat(ctx context.Context, name string) (outputs.Entry, error) {
	return as(t.account, func() (outputs.Entry, error) { return t.tree.Stat(ctx, name) })
}

func (t treeAs) ReadDir(ctx context.Context, name string) ([]outputs.Entry, error) {
	return as(t.account, func() ([]outputs.Entry, error) { return t.tree.ReadDir(ctx, name) })
}

func (t treeAs) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return as(t.account, func() (io.ReadCloser, error) { return t.tree.Open(ctx, name, offset) })
}

func (t treeAs) Create(ctx context.Context, entry outputs.Entry, content io.Reader) error {
	return t.account.Do(func() error { return t.tree.Create(ctx, entry, content) })
}

func (t treeAs) Rename(ctx context.Context, from, to string) error {
	return t.account.Do(func() error { return t.tree.Rename(ctx, from, to) })
}

func (t treeAs) RemoveAll(ctx context.Context, name string) error {
	return t.account.Do(func() error { return t.tree.RemoveAll(ctx, name) })
}

func (t treeAs) Close() error { return t.tree.Close() }
