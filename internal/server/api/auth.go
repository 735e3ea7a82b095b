package api

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/protocol"
)

// authenticate runs before the body or the store is read, so that a stranger costs the
// server little.
func (a *API) authenticate(c *call) (err error) {
	switch c.route.access {
	case anyone:
		return nil
	case containers:
		if !a.identifyContainer(c) {
			return c.challenge(c.request.URL.Path + " is only for the containers of this cluster")
		}
		return nil
	case users, readers, owners, admins:
		return a.identifyUser(c)
	}
	return forbidden.errorf("this route is open to nobody")
}

// identifyContainer goes by the key that the application was submitted with, which may have been replaced since.
func (a *API) identifyContainer(c *call) (known bool) {
	key := a.config.Service.ApplicationKey(protocol.ClaimedApplication(c.request))
	c.container, known = protocol.Authenticate(c.request, key)
	return known
}

// identifyUser believes the UserName header, as FrameworkLauncher did, under
// --auth header and from holders of the server's token.
func (a *API) identifyUser(c *call) error {
	switch given := bearerOf(c.request); {
	case a.trustsAnyone(), given != "" && sameSecret(given, a.config.Token):
		c.user = cmp.Or(c.request.Header.Get("UserName"), defaultUser)
		return a.limiter.admit(c, c.peer())
	case given == "":
		return c.challenge(`this server needs the header "Authorization: Bearer TOKEN", with a personal token or the one in the file named token in its data folder`)
	case !a.tokens.signed(given):
		return c.challenge("the token is neither a personal one nor this server's, which is in the file named token in its data folder")
	default:
		return a.identifyPerson(c, given)
	}
}

func (a *API) identifyPerson(c *call, secret string) error {
	if err := a.limiter.admit(c, "token "+tokenID(secret)); err != nil {
		return err
	}
	user, err := a.tokens.user(c.ctx, secret)
	if errors.Is(err, errNoToken) {
		return c.challenge("the token has expired or been revoked")
	}
	c.user = user
	c.personal = true
	return err
}

const defaultUser = "default"

func (a *API) trustsAnyone() bool { return a.config.Info.Auth == configs.AuthHeader }

func (c *call) challenge(reason string) error {
	c.writer.Header().Set("WWW-Authenticate", `Bearer realm="heddle"`)
	return unauthorized.errorf("%s", reason)
}

func bearerOf(request *http.Request) string {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// sameSecret compares in constant time. It hashes first, so that the time does not
// depend on the lengths either.
func sameSecret(a, b string) bool {
	hashA, hashB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}
