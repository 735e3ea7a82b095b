package api

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// access says who may call a route. Its zero value admits nobody.
//
// A caller who chooses its own user name is a reader of everything and, unless
// ACLs are on, an owner and an admin too. The holder of a personal token is a
// reader and an owner only of that user's frameworks.
type access int

const (
	anyone access = iota + 1
	users
	readers
	owners
	admins
	containers
)

func (a access) String() string {
	return [...]string{"nobody", "anyone", "users", "readers", "owners", "admins", "containers"}[a]
}

// errNothingToDo ends a write that has succeeded without being tried.
var errNothingToDo = errors.New("there is nothing to do")

func (a *API) authorize(c *call) error {
	writes := c.route.access == owners || c.route.access == admins
	if !c.personal && (!a.config.ACL.Enable || !writes) || c.route.access == users {
		return nil
	}
	if err := framework.CheckName(c.user); err != nil {
		return badRequest.errorf("header UserName: %v", err)
	}
	launcher, err := a.store.LauncherRequest(c.ctx)
	if err != nil {
		return err
	}
	acls, admin := launcher.ACLConfiguration, a.listedAsAdmin(c.user, launcher.ACLConfiguration)
	namespace := namespaceOf(c.name())
	switch {
	case c.name() == "" && !admin:
		return forbidden.errorf("user %s is not an admin", c.user)
	case c.name() == "":
		return nil
	case a.config.ACL.Enable && namespace != "":
		if admin || inNamespace(c.user, namespace, acls) {
			return nil
		}
		return forbidden.errorf("user %s has no access to namespace %s", c.user, namespace)
	case a.config.ACL.Enable && writes && !a.config.ACL.IgnoreWithoutNamespace:
		return badRequest.errorf("ACLs are on, so the name %s must have the form NAMESPACE~NAME, such as %s~train", c.name(), c.user)
	case c.personal && !admin:
		return a.checkOwner(c)
	}
	return nil
}

// decodeDescriptor counts a wrong user among the errors of syntax while ACLs are on, as
// FrameworkLauncher did: it gets 400 even from a caller who may not write the name.
func (a *API) decodeDescriptor(c *call) (framework.Descriptor, error) {
	descriptor, err := decode[framework.Descriptor](c)
	if err == nil && a.config.ACL.Enable {
		err = c.requireOwnUser(&descriptor)
	}
	return descriptor, err
}

// requireOwnUser refuses a descriptor that names another user than the caller. With a
// personal token it need name none.
func (c *call) requireOwnUser(descriptor *framework.Descriptor) error {
	if c.personal && descriptor.User.Name == defaultUser {
		descriptor.User.Name = c.user
	}
	if descriptor.User.Name != c.user {
		return badRequest.errorf("user.name is %s, but must be the caller, %.256s", descriptor.User.Name, c.user)
	}
	return nil
}

func inNamespace(user, namespace string, acls framework.ACLConfiguration) bool {
	return user == namespace || slices.Contains(acls.NamespaceACLs[namespace].Users, framework.User{Name: user})
}

// hideTexts blanks the description and the reason for waiting of each framework that the caller
// may not read. A description is often the command, and a reason may quote an error.
func (a *API) hideTexts(c *call, summaries []framework.Summary) error {
	if !c.personal {
		return nil
	}
	launcher, err := a.store.LauncherRequest(c.ctx)
	if err != nil || a.listedAsAdmin(c.user, launcher.ACLConfiguration) {
		return err
	}
	for i := range summaries {
		summary := &summaries[i]
		readable, namespace := summary.UserName == c.user, namespaceOf(summary.FrameworkName)
		if a.config.ACL.Enable && namespace != "" {
			readable = inNamespace(c.user, namespace, launcher.ACLConfiguration)
		}
		if !readable {
			summary.FrameworkDescription = nil
			summary.WaitingReason = ""
		}
	}
	return nil
}

// namespaceOf is empty for a name that is not of the form NAMESPACE~NAME.
func namespaceOf(name string) string {
	name, _ = framework.SplitRun(name)
	namespace, rest, _ := strings.Cut(name, "~")
	if rest == "" || strings.Contains(rest, "~") {
		return ""
	}
	return namespace
}

// checkOwner lets a personal token touch only a framework whose descriptor names its
// user. If there is no such framework, a delete ends here as a success: were it left to
// the handler, another user might have created the name by then.
func (a *API) checkOwner(c *call) error {
	c.confined = true
	if c.route.aboutOutputs() {
		return a.checkOutputsOwner(c)
	}
	view, err := a.view(c.ctx, c.name())
	free, deleting := errors.Is(err, client.ErrNotFound), err == nil && view.Status.Deleting
	switch {
	case (free || deleting) && c.route.action.body == reflect.TypeFor[framework.Descriptor]():
		return nil // The write itself checks again.
	case free && c.route.method == http.MethodDelete:
		return errNothingToDo
	case err != nil:
		return err
	}
	return c.mayTouch(&view.Request)
}

func (a *API) checkOutputsOwner(c *call) error {
	trace, err := a.store.Trace(c.ctx, c.name())
	if err != nil {
		return writeError(c, err)
	}
	return c.mayTouchOf(trace.User)
}

func (c *call) mayTouch(request *framework.Request) error {
	return c.mayTouchOf(request.Descriptor.User.Name)
}

func (c *call) mayTouchOf(owner string) error {
	if c.confined && owner != c.user {
		return forbidden.errorf("job %s belongs to another user than %s", c.name(), c.user)
	}
	return nil
}

// isAdmin reports whether the caller may use the routes for admins.
func (a *API) isAdmin(c *call) (bool, error) {
	if !c.personal && !a.config.ACL.Enable {
		return true, nil
	}
	launcher, err := a.store.LauncherRequest(c.ctx)
	return err == nil && a.listedAsAdmin(c.user, launcher.ACLConfiguration), err
}

func (a *API) listedAsAdmin(user string, acls framework.ACLConfiguration) bool {
	return user == a.config.Status.LoggedInUser.Name ||
		slices.Contains(a.config.ACL.RootAdmins, user) || slices.Contains(acls.NormalAdminUsers, framework.User{Name: user})
}
