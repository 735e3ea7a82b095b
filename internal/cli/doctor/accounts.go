package doctor

import "github.com/heddle/heddle/client"

// accounts says as whom the embedded cluster runs the tasks of personal tokens.
func (c *checker) accounts(cluster *client.EmbeddedInfo) {
	switch obstacle := cluster.NoOwnAccounts; {
	case obstacle == "" && cluster.SharedAccount:
		c.warn("accounts", "tasks of personal tokens whose users have no Unix account run as root, and can read everybody's data").
			fix("Give each user an account, and drop --shared-account.")
	case obstacle == "":
		c.ok("accounts", "tasks of personal tokens run as their own Unix users, in %s", cluster.UsersDir)
	case cluster.SharedAccount:
		c.warn("accounts", "tasks of personal tokens run as the server's user, and can read its token and each other's data, since %s", obstacle).
			fix("Unless the users trust each other, %s, and drop --shared-account.", cluster.AccountsRemedy)
	default:
		c.note("accounts", "jobs of other users' personal tokens are refused, since %s", obstacle).
			fix("To share this server, %s, or give it --shared-account if its users trust each other.", cluster.AccountsRemedy)
	}
}
