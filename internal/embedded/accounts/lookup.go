package accounts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/lazy"
)

// Account is a Unix user.
type Account struct {
	Name     string
	UID, GID int
	// Groups are all that the user is in.
	Groups      []int
	Home, Shell string
}

var errNoAccount = errors.New("no such account")

const (
	// lookupTimeout bounds the wait for a directory server.
	lookupTimeout = 10 * time.Second
	// getentNotFound is getent's exit status for a name that no source has.
	getentNotFound = 2
)

// lookup asks getent and id. A static binary cannot load the C library's modules, and so would
// by itself see only /etc/passwd, and nothing of LDAP or SSSD.
func lookup(name string) (Account, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	entry, err := exec.CommandContext(ctx, "getent", "passwd", "--", name).Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return lookupInFiles(name)
	case exited && exit.ExitCode() == getentNotFound:
		return Account{}, errNoAccount
	case err != nil:
		return Account{}, fmt.Errorf("getent passwd %s: %w", name, err)
	}
	const fields = 7 // name:password:uid:gid:comment:home:shell
	line, _, _ := strings.Cut(string(entry), "\n")
	field := strings.Split(line, ":")
	if len(field) < fields {
		return Account{}, fmt.Errorf("getent passwd %s gave %d fields, not %d", name, len(field), fields)
	}
	// getent takes a number for a uid, and some directories ignore case. Either would give one
	// account to two of Heddle's users.
	if field[0] != name {
		return Account{}, errNoAccount
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", name).Output()
	if err != nil {
		return Account{}, fmt.Errorf("id -G %s: %w", name, err)
	}
	account := Account{Name: name, Home: field[len(field)-2], Shell: field[len(field)-1]}
	return account.withIDs(field[2], field[3], strings.Fields(string(groups)))
}

func lookupInFiles(name string) (Account, error) {
	found, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return Account{}, errNoAccount
	}
	if err != nil {
		return Account{}, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return Account{}, err
	}
	return Account{Name: name, Home: found.HomeDir, Shell: "/bin/sh"}.withIDs(found.Uid, found.Gid, groups)
}

func (a Account) withIDs(uid, gid string, groups []string) (Account, error) {
	var ids []int
	for _, text := range append([]string{uid, gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return Account{}, fmt.Errorf("the account %s has the id %q, which is no number", a.Name, text)
		}
		ids = append(ids, int(id))
	}
	a.UID = ids[0]
	a.GID = ids[1]
	a.Groups = ids[2:]
	return a, nil
}

var uidMinSetting = lazy.Regexp(`(?m)^\s*UID_MIN\s+([1-9]\d{0,8})\s*$`)

// firstPersonalUID is the lowest that the machine gives to people. Those below are its services'.
func firstPersonalUID() int {
	const usual = 1000
	settings, _ := os.ReadFile("/etc/login.defs") // Not every system has it.
	found := uidMinSetting().FindSubmatch(settings)
	if found == nil {
		return usual
	}
	uid, _ := strconv.Atoi(string(found[1])) // It is at most nine digits.
	return uid
}
