package allocfile

import (
	"slices"
	"strings"
)

// ACL names the users and groups that may do something.
type ACL struct {
	Everybody     bool
	Users, Groups []string
}

// parseACL reads "user1,user2 group1,group2", split at the first space.
func parseACL(text string) *ACL {
	users, groups, _ := strings.Cut(text, " ")
	if trim(users) == "*" || trim(groups) == "*" {
		return &ACL{Everybody: true}
	}
	return &ACL{Users: splitList(users), Groups: splitList(groups)}
}

func splitList(text string) []string {
	names := []string{}
	for name := range strings.SplitSeq(text, ",") {
		name = trim(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Allows reports whether the list admits a user. A nil list admits nobody.
func (a *ACL) Allows(user string, groups []string) bool {
	named := func(group string) bool { return slices.Contains(a.Groups, group) }
	return a != nil && (a.Everybody || slices.Contains(a.Users, user) || slices.ContainsFunc(groups, named))
}

// String is the list as the file would give it. A nil one is nobody's.
func (a *ACL) String() string {
	switch {
	case a == nil:
		return " "
	case a.Everybody:
		return "*"
	}
	return strings.Join(a.Users, ",") + " " + strings.Join(a.Groups, ",")
}
