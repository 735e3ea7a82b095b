package api

import (
	"os"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/embedded/accounts"
)

// accountFor returns the Unix account for work that a user's personal token gives, or refuses it.
func (a *API) accountFor(user string) (framework.Account, error) {
	if a.config.Accounts == nil || user == a.config.Status.LoggedInUser.Name {
		return "", nil
	}
	account, err := a.config.Accounts.Choose(user)
	if accounts.IsRefusal(err) {
		return "", forbidden.errorf("%v", err)
	}
	return account, err
}

// assignAccount chooses the account of a request. A personal token sends only descriptors that name
// its own user, and whoever resumes a job adds no work to it. So the descriptor's user is
// always the one who chose what runs.
func (a *API) assignAccount(c *call, request *framework.Request) (err error) {
	if c.personal || request.Account != "" {
		request.Account, err = a.accountFor(request.Descriptor.User.Name)
	}
	return err
}

// checkMayAddWork refuses a user's write that would start containers in the server's account, where
// the job is an admin's work or was stored before accounts were. An admin may manage others' jobs.
func (a *API) checkMayAddWork(c *call, request *framework.Request) error {
	if !a.bindsToAccount(c) || request.Account != "" || a.hasEnded(c.name()) {
		return nil
	}
	if request.Descriptor.User.Name != c.user {
		admin, err := a.isAdmin(c)
		if admin || err != nil {
			return err
		}
	}
	return forbidden.errorf("job %s runs in the server's account, where a personal token may start no more tasks; "+
		"'heddle stop %[1]s' and then 'heddle resume %[1]s' go on with it as its user", c.name())
}

// bindsToAccount reports whether the caller's work must run in an account that is chosen for it.
func (a *API) bindsToAccount(c *call) bool {
	return a.config.Accounts != nil && c.personal && c.user != a.config.Status.LoggedInUser.Name
}

// describeAccounts adds what becomes of personal tokens' tasks, and of the caller's.
func (a *API) describeAccounts(c *call, info *client.ServerInfo) {
	info.Embedded = new(*info.Embedded) // The original is every call's.
	obstacle := a.config.Accounts.Obstacle()
	info.Embedded.NoOwnAccounts = obstacle.Reason
	info.Embedded.AccountsRemedy = obstacle.Remedy
	if !a.bindsToAccount(c) {
		return
	}
	account, err := a.config.Accounts.Find(c.user)
	switch {
	case accounts.IsRefusal(err) && info.Embedded.SharedAccount:
		groups, _ := os.Getgroups() // Without them, more is shipped.
		info.Embedded.Account = &client.UnixAccount{UID: os.Geteuid(), Groups: append(groups, os.Getegid()), Shared: true}
	case err == nil:
		info.Embedded.Account = &client.UnixAccount{UID: account.UID, Groups: account.Groups, Home: account.Home}
		info.Outputs = "in " + a.config.Service.Places().UsersRoot
	}
}
