package accounts

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/heddle/heddle/framework"
)

// Config describes a server.
type Config struct {
	// DataDir is its data folder, and BlobDir its blob folder if that is elsewhere.
	DataDir, BlobDir string
	// Dir is the users' folder, or empty for the default.
	Dir string
	// Shared lets tasks run as the server's user where they cannot run as their own.
	Shared bool
	// Binary is the program that containers run, in a folder that is named for its build.
	Binary string
	// URL is where containers reach the server.
	URL string
}

// Host gives out this machine's accounts.
type Host struct {
	config Config
	// dir is the users' folder. It is empty if there can be none.
	dir      string
	obstacle Refusal

	// folderMu guards the folder's own files, and lock.
	folderMu sync.Mutex
	lock     *os.File

	mu     sync.Mutex
	recent map[string]sighting
}

// sighting saves a gang's containers from each looking up the same account.
type sighting struct {
	account Account
	at      time.Time
}

const sightingLife = time.Second

// Refusal says why a user's tasks cannot run, and what to do about it.
type Refusal struct{ User, Reason, Remedy string }

func (r Refusal) Error() string {
	return fmt.Sprintf("tasks cannot run as the Unix user %s, since %s; an admin can %s, or give the server --shared-account to run them as its own user",
		r.User, r.Reason, r.Remedy)
}

// ErrNoLongerShared refuses a job that an earlier server accepted for its own account.
var ErrNoLongerShared = errors.New("the job was accepted under --shared-account, which the server no longer has; " +
	"resume it or submit it again, to run it as its own Unix user")

// IsRefusal tells an error that would come again from a failure to find out.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return refused || errors.Is(err, ErrNoLongerShared)
}

// Open chooses the users' folder, which is made only when a task needs it.
func Open(config Config) (*Host, error) {
	h := &Host{config: config, recent: map[string]sighting{}}
	if os.Geteuid() != 0 {
		h.obstacle = Refusal{Reason: "the server does not run as root", Remedy: "run it as root"}
		return h, nil
	}
	dir, err := chooseFolder(config)
	if err != nil && config.Dir != "" {
		return nil, fmt.Errorf("users-dir: %w", err)
	}
	if err != nil {
		h.obstacle = Refusal{Reason: "there is no folder for users' files: " + err.Error(), Remedy: "give it a --users-dir"}
		return h, nil
	}
	h.dir = dir
	h.obstacle = checkServersFolders(config)
	if right := missingRight(); right != "" {
		h.obstacle = Refusal{Reason: "the server lacks " + right, Remedy: "grant it that capability"}
	}
	return h, h.reclaim()
}

// Obstacle says why no user's tasks can run as that user, or has no Reason.
func (h *Host) Obstacle() Refusal { return h.obstacle }

// Choose returns the account for a new job of a user's personal token.
func (h *Host) Choose(user string) (framework.Account, error) {
	_, err := h.Find(user)
	if IsRefusal(err) && h.config.Shared {
		return framework.SharedAccount, nil
	}
	return framework.OwnAccount, err
}

// Admit checks that a job can still run under the account that was chosen for it. It returns
// nil for the server's own, and otherwise has the users' folder ready.
func (h *Host) Admit(user string, chosen framework.Account) (*Account, error) {
	switch {
	case chosen == "" || chosen == framework.SharedAccount && h.config.Shared:
		return nil, nil
	case chosen == framework.SharedAccount:
		return nil, ErrNoLongerShared
	}
	account, err := h.Find(user)
	if err != nil {
		return nil, err
	}
	if err := h.prepare(); err != nil {
		return nil, fmt.Errorf("prepare the users' folder %s: %w", h.dir, err)
	}
	return &account, nil
}

// Find returns a user's own account, if tasks may run under it.
func (h *Host) Find(user string) (Account, error) {
	if refusal := h.obstacle; refusal.Reason != "" {
		refusal.User = user
		return Account{}, refusal
	}
	h.mu.Lock()
	last := h.recent[user]
	h.mu.Unlock()
	if time.Since(last.at) < sightingLife {
		return last.account, nil
	}
	account, err := lookup(user)
	if errors.Is(err, errNoAccount) {
		return Account{}, Refusal{user, "this machine has no such account", "create it with 'useradd --create-home " + user + "'"}
	}
	if err != nil {
		return Account{}, fmt.Errorf("look up the Unix user %s: %w", user, err)
	}
	if err := h.check(account); err != nil {
		return Account{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent[user] = sighting{account, time.Now()}
	return account, nil
}

func (h *Host) check(account Account) error {
	if first := firstPersonalUID(); account.UID < first {
		reason := fmt.Sprintf("that is a system account (its uid is %d, and people's start at %d)", account.UID, first)
		return Refusal{account.Name, reason, "issue the token to a person's account"}
	}
	// In a user namespace, even root has only some of the ids.
	if err := account.Do(func() error { return nil }); err != nil {
		return Refusal{account.Name, fmt.Sprintf("the kernel does not let the server take uid %d", account.UID), "run the server as the machine's own root"}
	}
	return nil
}
