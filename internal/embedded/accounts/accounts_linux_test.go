package accounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// openFolder is one of root's that all users can enter.
func openFolder(t *testing.T) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("acting as other users takes root")
	}
	dir := must.Get(os.MkdirTemp("", "heddle-users-test-"))(t)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(dir)) })
	must.Succeed(t, os.Chmod(dir, 0o755))
	return must.Get(filepath.EvalSymlinks(dir))(t)
}

func folder(t *testing.T, path string, mode fs.FileMode, owner int) string {
	t.Helper()
	must.Succeed(t, errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, mode), os.Chown(path, owner, owner)))
	return path
}

func TestAnAccountsRightsStayWithItsWork(t *testing.T) {
	dir := openFolder(t)
	const group = 61100
	roots, groups := folder(t, dir+"/roots", 0o770, 0), folder(t, dir+"/groups", 0o770, group)
	var workers sync.WaitGroup
	for uid := 61000; uid < 61008; uid++ {
		account := Account{UID: uid, GID: uid, Groups: []int{group}}
		workers.Go(func() {
			for i := range 100 {
				name := fmt.Sprintf("/%d-%d", uid, i)
				denied := account.Do(func() error { return os.Mkdir(roots+name, 0o700) })
				err := errors.Join(account.Do(func() error { return os.Mkdir(groups+name, 0o700) }), os.Mkdir(roots+name, 0o700))
				if err != nil || !errors.Is(denied, fs.ErrPermission) {
					t.Errorf("in root's folder: %v; where it may: %v", denied, err)
					return
				}
			}
		})
	}
	workers.Wait()
	must.Equal(t, "the owner of an account's folder", Owner(must.Get(os.Stat(groups+"/61003-99"))(t)), 61003)
	must.Equal(t, "the owner of root's", Owner(must.Get(os.Stat(roots+"/61003-99"))(t)), 0)
}

func TestTheUsersFolderIsWhereNoUserCanReplaceIt(t *testing.T) {
	dir := openFolder(t)
	must.Succeed(t, errors.Join(os.Symlink(dir, dir+"/link"), os.Lchown(dir+"/link", 61000, 61000)))
	for path, problem := range map[string]string{
		folder(t, dir+"/closed", 0o700, 0) + "/users":   "cannot enter",
		folder(t, dir+"/hers", 0o755, 61000) + "/users": "does not belong to root",
		folder(t, dir+"/open", 0o777, 0) + "/users":     "can change",
		folder(t, dir+"/tmp", 0o777|fs.ModeSticky, 0):   "can change",
		dir + "/link": "does not belong to root",
		dir + "/a,b":  "comma",
	} {
		_, err := Open(Config{DataDir: dir, Dir: path})
		must.Contain(t, fmt.Sprint(err), "users-dir", problem)
	}
	choice := func(data string) string { return must.Get(chooseFolder(Config{DataDir: folder(t, data, 0o700, 0)}))(t) }
	must.Equal(t, "in an open place", choice(dir+"/tmp/data"), dir+"/tmp/data-users")
	must.Equal(t, "in a closed one", filepath.Dir(choice(dir+"/closed/data")), commonRoot)
	folder(t, dir+"/tmp/data-users", 0o755, 61000)
	must.Equal(t, "where a user has taken the name", filepath.Dir(choice(dir+"/tmp/data")), commonRoot)
}

func TestTheUsersFolderIsTidiedButKeepsOutputs(t *testing.T) {
	dir := openFolder(t)
	config := Config{DataDir: folder(t, dir+"/data", 0o755, 0), Binary: "/bin/sh", URL: "http://127.0.0.1:1"}
	host := must.Get(Open(config))(t)
	must.Equal(t, "made before a task needs it", exists(host.Dir()), false)
	must.Get(host.Admit("nobody", framework.OwnAccount))(t)
	must.Equal(t, "the data folder's mode", must.Get(os.Stat(config.DataDir))(t).Mode().Perm(), 0o700)
	_, err := Open(config)
	must.Contain(t, fmt.Sprint(err), "another server is using it")

	for _, inUse := range []bool{true, false} {
		must.Succeed(t, host.RemoveBinaries(func() bool { return inUse }))
		must.Equal(t, "the binary is there", exists(host.Binary()), inUse)
	}
	work, empty, model := host.NodeDir("n"), host.OutputsDir()+"/empty", host.OutputsDir()+"/run/model"
	must.Succeed(t, errors.Join(MakePassage(work), MakePassage(empty), MakePassage(model)))
	left := func() []bool {
		must.Succeed(t, removeIfAbandoned(host.Dir()))
		return []bool{exists(work), exists(empty), exists(model), exists(host.Dir())}
	}
	must.Succeed(t, os.Rename(config.DataDir, dir+"/moved"))
	must.Equal(t, "while its server runs", left(), []bool{true, true, true, true})
	must.Succeed(t, errors.Join(host.Close(), os.Rename(dir+"/moved", config.DataDir)))
	must.Equal(t, "while its data folder exists", left(), []bool{true, true, true, true})
	must.Succeed(t, os.Remove(config.DataDir))
	must.Equal(t, "after that", left(), []bool{false, false, true, true})
	must.Succeed(t, os.Remove(model))
	must.Equal(t, "with no outputs", left(), []bool{false, false, false, false})
}

func TestAServerWhoseFoldersAUserCouldReplaceGivesNoAccounts(t *testing.T) {
	dir := openFolder(t)
	roots := func(path string) string { return folder(t, path, 0o700, 0) }
	link := func(target, name string, owner int) string {
		must.Succeed(t, errors.Join(os.Symlink(target, name), os.Lchown(name, owner, owner)))
		return name
	}
	safe, hers, tmp := roots(dir+"/closed/data"), folder(t, dir+"/hers", 0o700, 61000), folder(t, dir+"/tmp", 0o777|fs.ModeSticky, 0)
	team := folder(t, dir+"/team", 0o775, 0)
	must.Succeed(t, os.Chown(team, 0, 61000))
	for path, problem := range map[string]string{
		safe:                                    "",
		roots(tmp + "/data"):                    "",
		folder(t, dir+"/umask-002", 0o775, 0):   "",
		link("../closed/data", tmp+"/roots", 0): "",

		hers:                               hers + " does not belong to root",
		roots(hers + "/data"):              hers + " does not belong to root",
		tmp:                                "can change " + tmp,
		roots(team + "/data"):              "can change " + team,
		link(safe, tmp+"/her-link", 61000): "her-link does not belong to root",
		link(link(safe, hers+"/link", 0), dir+"/via", 0): hers + " does not belong to root",
	} {
		for flag, config := range map[string]Config{"--data-dir": {DataDir: path}, "--blob-dir": {DataDir: safe, BlobDir: path}} {
			config.Dir = dir + "/users"
			_, err := must.Get(Open(config))(t).Choose("nobody")
			if problem == "" {
				must.Succeed(t, err)
				continue
			}
			must.Contain(t, fmt.Sprint(err), "a user could replace", problem, flag)
		}
	}
}
