package api_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
	"github.com/heddle/heddle/test/support/texttest"
)

// A route that is in neither list must refuse strangers, and all users but the
// framework's owner or an admin. So adding an open route takes a change here too.
var (
	openToAll = []string{
		"GET /healthz", "GET /readyz", "GET /metrics", "GET /v1/openapi.json", "GET /v1/descriptor.schema.json", "GET /v1/Binaries/{sha256}/heddle",
		"GET /v1/Downloads/{ticket}",
	}
	openToUsers = []string{
		"GET /", "GET /v1", "GET /v1/Server", "GET /v1/Frameworks", "GET /v1/Nodes", "GET /v1/Queues", "GET /v1/LauncherStatus",
		"GET /v1/LauncherRequest", "GET /v1/LauncherRequest/AclConfiguration", "GET /v1/LauncherRequest/ClusterConfiguration",
		"GET /v1/Uploads/{sha256}", "PUT /v1/Uploads/{sha256}", "DELETE /v1/Uploads", "GET /v1/Tokens", "DELETE /v1/Tokens/{id}",
	}
)

func (f fixture) container(applicationID, containerID string) servertest.Caller {
	secret := protocol.TaskSecret(protocol.AppSecret(f.clusterKey, applicationID), containerID)
	return f.stranger.With("Authorization", protocol.Caller{ApplicationID: applicationID, ContainerID: containerID}.Bearer(secret))
}

func TestNoRouteIsLeftOpen(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	alice.Do(t, put, frameworks+"job", noTasks).Require(t, 202)
	container := f.container(f.application(t, "job"), "c")
	before := alice.Get(t, frameworks+"job/AggregatedFrameworkRequest").Text

	for _, route := range f.operations(t) {
		refuses := func(who string, caller servertest.Caller, status int) {
			if reply := caller.Do(t, route.method, route.url(), route.body()); reply.Status != status {
				t.Errorf("%s answers %s with %d, want %d", route, who, reply.Status, status)
			}
		}
		if slices.Contains(openToAll, route.String()) {
			continue
		}
		refuses("a stranger", f.stranger.With("UserName", "alice"), 401)
		refuses("a wrong token", f.bearer(f.Token+"x"), 401)
		refuses("a made-up personal token", f.bearer("heddle_AAAA_0123456789abcdef"), 401)
		if strings.HasPrefix(route.path, "/v1/Internal/") {
			refuses("the server's token", f.admin, 401)
			refuses("a personal token", alice, 401)
			continue
		}
		refuses("a container", container, 401)
		if !slices.Contains(openToUsers, route.String()) {
			refuses("another user", bob.With("UserName", "alice"), 403)
		}
	}
	must.Equal(t, "the framework after the refusals", alice.Get(t, frameworks+"job/AggregatedFrameworkRequest").Text, before)
}

func TestOtherOriginsAreRefused(t *testing.T) {
	for _, auth := range []string{configs.AuthToken, configs.AuthHeader} {
		t.Run(auth, func(t *testing.T) {
			f := start(t, func(c *configs.Config) { c.Auth = auth })
			for _, route := range f.operations(t) {
				for _, header := range [][2]string{{"Origin", "http://other.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "same-site"}} {
					f.admin.With(header[0], header[1]).Do(t, route.method, route.url(), route.body()).Require(t, 403)
				}
			}
			preflight := f.stranger.With("Origin", "http://other.example").Do(t, "OPTIONS", frameworks+"job", "").Require(t, 403)
			must.Equal(t, "what the preflight allows", preflight.Header.Get("Access-Control-Allow-Origin"), "")
			f.admin.With("Origin", f.URL()).With("Sec-Fetch-Site", "same-origin").Do(t, put, frameworks+"job", noTasks).Require(t, 202)
			f.stranger.With("Sec-Fetch-Site", "cross-site").With("Sec-Fetch-Dest", "document").With("Accept", "text/html").Get(t, "/")

			// A page whose own name has been pointed at this server has no token.
			rebound := f.stranger.With("Host", "other.example").Do(t, get, "/v1/Frameworks", "")
			rebound.Require(t, map[string]int{configs.AuthToken: 401, configs.AuthHeader: 403}[auth])
		})
	}
}

func TestAPersonalTokenIsOneUser(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.ACL.RootAdmins = []string{"boss"} })
	alice, bob, boss := f.person(t, "alice"), f.person(t, "bob"), f.person(t, "boss")
	alice.With("UserName", "boss").Get(t, "/v1/Server").Expect(t, `{"user": "alice", "admin": false}`)
	boss.Get(t, "/v1/Server").Expect(t, `{"user": "boss", "admin": true}`)

	secret := strings.Replace(noTasks, "{", `{"env": {"KEY": "hunter2"}, `, 1)
	alice.Do(t, put, frameworks+"job", strings.Replace(secret, "{", `{"user": {"name": "bob"}, `, 1)).Require(t, 400)
	alice.Do(t, put, frameworks+"job", secret).Require(t, 202)
	for _, reader := range []servertest.Caller{alice, boss, f.admin} {
		reader.Get(t, frameworks+"job/FrameworkRequest").Expect(t, `{"frameworkDescriptor": {"user": {"name": "alice"}, "env": {"KEY": "hunter2"}}}`)
	}
	if list := bob.Get(t, "/v1/Frameworks"); strings.Contains(list.Text, "hunter2") || !strings.Contains(list.Text, "alice") {
		t.Errorf("another user's list is %s", list.Text)
	}

	bob.Do(t, remove, frameworks+"free", "").Require(t, 202)
	bob.Do(t, get, frameworks+"free", "").Require(t, 404)
	alice.Do(t, remove, frameworks+"job", "").Require(t, 202)
	bob.Do(t, put, frameworks+"job", noTasks).Require(t, 202)
	bob.Get(t, frameworks+"job/History").Expect(t, `{"frameworkAttempts": [], "taskAttempts": []}`)
	alice.Do(t, get, frameworks+"job", "").Require(t, 403)
}

func TestANamespaceIsSharedByItsACL(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.ACL = configs.ACL{Enable: true, RootAdmins: []string{"default"}} })
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	alice.Do(t, put, "/v1/Uploads/"+hashOf("data"), "data").Require(t, 201)
	alice.Do(t, put, frameworks+"alice~job", withUpload("data")).Require(t, 202)
	bob.Do(t, get, frameworks+"alice~job", "").Require(t, 403)

	f.admin.Do(t, put, "/v1/LauncherRequest/AclConfiguration", `{"namespaceAcls": {"alice": {"users": [{"name": "bob"}]}}}`).Require(t, 200)
	bob.Get(t, frameworks+"alice~job")
	bob.Do(t, put, frameworks+"alice~job", withUpload("data")).Require(t, 202)
	bob.Do(t, put, frameworks+"bob~job", withUpload("data")).Require(t, 400)
}

func TestAWrongUserIsRefusedBeforeTheACLIsRead(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.ACL = configs.ACL{Enable: true} })
	bob := f.admin.With("UserName", "bob")
	of := func(user string) string { return `{"user": {"name": "` + user + `"}, ` + noTasks[1:] }
	for path, method := range map[string]string{"": put, "/Submit": post, "/DryRun": post} {
		must.Contain(t, bob.Do(t, method, frameworks+"alice~job"+path, of("alice")).Require(t, 400).Text, "must be the caller, bob")
		bob.Do(t, method, frameworks+"alice~job"+path, of("bob")).Require(t, 403)
	}
}

func TestUploadsStayWithTheirOwners(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	path := "/v1/Uploads/" + hashOf("data")
	alice.Do(t, put, path, "data").Require(t, 201)
	alice.Do(t, put, frameworks+"hers", withUpload("data")).Require(t, 202)

	bob.Do(t, get, path, "").Require(t, 404)
	bob.Do(t, put, path, "a guess").Require(t, 400)
	bob.Do(t, put, frameworks+"his", withUpload("data")).Require(t, 400)
	f.stranger.Do(t, get, protocol.BinaryPath(hashOf("data")), "").Require(t, 404)

	bob.Do(t, put, frameworks+"his", noTasks).Require(t, 202)
	hers, his := f.application(t, "hers"), f.application(t, "his")
	must.Equal(t, "what her container gets", f.container(hers, "c").Get(t, protocol.UploadsPath+hashOf("data")).Text, "data")
	f.container(his, "c").Do(t, get, protocol.UploadsPath+hashOf("data"), "").Require(t, 404)
	hisSecret := protocol.TaskSecret(protocol.AppSecret(f.clusterKey, his), "c")
	for _, claimed := range []protocol.Caller{{ApplicationID: hers, ContainerID: "c"}, {ApplicationID: his, ContainerID: "d"}, {ApplicationID: his}} {
		f.stranger.With("Authorization", claimed.Bearer(hisSecret)).Do(t, get, protocol.LocatePath, "").Require(t, 401)
	}

	bob.Do(t, put, path, "data").Require(t, 201)
	bob.Do(t, put, frameworks+"his", withUpload("data")).Require(t, 202)
}

func TestTokensEnd(t *testing.T) {
	f := start(t, nil)
	issue := func(user string, seconds int) client.IssuedToken {
		return must.Get(f.IssueToken(t.Context(), client.TokenRequest{User: user, DurationSec: seconds}))(t)
	}
	hers, his, brief := issue("alice", 0), issue("bob", 3600), issue("alice", 1)
	alice, bob := f.bearer(hers.Secret), f.bearer(his.Secret)
	must.Eventually(t, "a token to expire", func() bool { return f.bearer(brief.Secret).Do(t, get, "/v1", "").Status == 401 })
	alice.Get(t, "/v1/Tokens").Expect(t, `{"tokens": [{"id": "`+hers.ID+`", "user": "alice", "expiresTimestamp": 0}]}`)
	f.admin.Get(t, "/v1/Tokens").Expect(t, `{"tokens": [{"id": "*"}, {"id": "*"}]}`)

	alice.Do(t, remove, "/v1/Tokens/"+his.ID, "").Require(t, 404)
	bob.Get(t, "/v1")
	f.admin.Do(t, remove, "/v1/Tokens/"+his.ID, "").Require(t, 200)
	bob.Do(t, get, "/v1", "").Require(t, 401)
	alice.Do(t, remove, "/v1/Tokens/"+hers.ID, "").Require(t, 200)
	alice.Do(t, get, "/v1", "").Require(t, 401)

	for _, bad := range []string{`{}`, `{"user": "a b"}`, `{"user": "a", "duration": 1}`, `{"user": "a", "durationSec": -1}`} {
		f.admin.Do(t, post, "/v1/Tokens", bad).Require(t, 400)
	}
	for _, name := range []string{server.LogFile(f.DataDir), filepath.Join(f.DataDir, "store.db")} {
		text := must.Get(os.ReadFile(name))(t)
		if !strings.Contains(string(text), hers.ID) || strings.Contains(string(text), hers.Secret) || strings.Contains(string(text), f.Token) {
			t.Errorf("%s lacks a token's id, or holds a secret", name)
		}
	}
}

func TestAServerThatTrustsAnyoneIssuesNoToken(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.Auth = configs.AuthHeader })
	f.stranger.Do(t, post, "/v1/Tokens", `{"user": "root"}`).Require(t, 400)
	f.stranger.Do(t, remove, "/v1/Tokens/x", "").Require(t, 400)
}

func TestSmallBodiesAreReadInEachEncoding(t *testing.T) {
	t.Parallel()
	const body = `{"user": "alice", "description": "café"}`
	caller := servertest.Start(t, servertest.Config(t)).Caller()
	for _, content := range texttest.Marked(body) {
		caller.Do(t, "POST", "/v1/Tokens", content).Require(t, 200).Expect(t, body)
	}
	must.Contain(t, caller.Do(t, "POST", "/v1/Tokens", texttest.Unmarked(body)).Require(t, 400).Text, "as UTF-8")
}
