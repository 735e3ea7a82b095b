package resourcemanager

import (
	"cmp"
	"net/http"
	"os"
	"os/user"
	"slices"

	"github.com/heddle/heddle/internal/embedded/fairscheduler"
)

// anonymous is Hadoop's name for a caller who gives none.
const anonymous = "dr.who"

// caller is the user that a request names, as in Hadoop's simple
// authentication. Whoever holds the secret is trusted to say who is calling.
func caller(r *http.Request) fairscheduler.User {
	return lookUpUser(cmp.Or(r.URL.Query().Get("user.name"), anonymous))
}

// lookUpUser finds a user's groups on this machine. A user it lacks has none.
func lookUpUser(name string) fairscheduler.User {
	found := fairscheduler.User{Name: name}
	account, err := user.Lookup(name)
	if err != nil {
		return found
	}
	secondary, _ := account.GroupIds() // The primary group is known all the same.
	for _, id := range append([]string{account.Gid}, secondary...) {
		if group, err := user.LookupGroupId(id); err == nil && !slices.Contains(found.Groups, group.Name) {
			found.Groups = append(found.Groups, group.Name)
		}
	}
	return found
}

// isOperator reports whether name is the server's own, which may do anything,
// as the user of Hadoop's daemons may.
func isOperator(name string) bool {
	account, err := user.Current()
	return name == os.Getenv("HADOOP_USER_NAME") || err == nil && name == account.Username
}
