package api

import (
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

// describeAccounts adds what becomes of personal tokens' tasks, and of the caller's.
func (a *API) describeAccounts(c *call, info *client.ServerInfo) {
	info.Embedded = new(*info.Embedded) // The original is every call's.
	info.Embedded.NoOwnAccounts = a.config.Accounts.Obstacle()
	if !c.personal || c.user == a.config.Status.LoggedInUser.Name {
		return
	}
	if account, err := a.config.Accounts.Find(c.user); err == nil {
		info.Embedded.Account = &client.UnixAccount{UID: account.UID, Groups: account.Groups, Home: account.Home}
		info.Outputs = "in " + a.config.Service.Places().UsersRoot
	}
}
