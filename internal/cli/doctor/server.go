package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/version"
)

// Probe shapes the job that tries the way from a container to the server.
type Probe struct {
	// Tasks run on a node each. With none there is no probe.
	Tasks   int
	Queue   string
	Timeout time.Duration
}

const (
	probeRole = "probe"
	probeText = "this came from the server\n"
)

// server checks the Heddle server. Where the options name no Hadoop or ZooKeeper,
// it fills in the server's, for the checks that follow.
func (c *checker) server(ctx context.Context) (info client.ServerInfo, ready bool) {
	if c.Server == nil {
		return info, false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*contactTimeout)
	defer cancel()
	info, err := c.Server.Server(ctx)
	if errors.Is(err, client.ErrUnauthorized) {
		c.fail("server", "%v", err).fix("Give the token in HEDDLE_TOKEN, or name its file with --token-file.")
		return info, false
	}
	if err != nil {
		c.fail("server", "%v", err).fix("%s", cmp.Or(TrustRemedy(err), "Start 'heddle serve', and check that its --listen address can be reached from here."))
		return info, false
	}
	if len(c.Config.YARN) == 0 && info.Embedded == nil {
		c.Config.YARN = info.ResourceManagers
	}
	if len(c.Config.ZooKeeper) == 0 && info.ZooKeeper != "" {
		c.Config.ZooKeeper = strings.Split(info.ZooKeeper, ",")
		c.Config.ZooKeeperRoot = info.ZooKeeperRoot
	}
	if err := c.Server.Ready(ctx); err != nil {
		c.fail("server", "%s is not ready: %v", c.Server.URL(), err).fix("See the findings below, and the server's log.")
		return info, false
	}
	c.ok("server", "Heddle %s at %s takes you for %s", info.Version, c.Server.URL(), info.User)
	if info.Outputs != "" {
		c.ok("outputs", "what jobs write in HEDDLE_OUTPUT_DIR is kept %s", info.Outputs)
	}
	if info.FileSystem != nil {
		c.fileSystems(*info.FileSystem)
	}
	if info.Embedded != nil && info.Auth == configs.AuthToken {
		c.accounts(info.Embedded)
	}
	if info.Version != version.String() {
		c.note("server-version", "this command is Heddle %s", version.String()).fix("Install the server's version to have all its features.")
	}
	return info, true
}

// TrustRemedy says what to do if err is about a Heddle server's certificate, and is otherwise empty.
func TrustRemedy(err error) string {
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	switch {
	case !errors.Is(err, client.ErrUnreachable):
		return ""
	case unknown:
		return "Get the file ca.pem of the server's data folder from its admin, and name it with --ca-file or HEDDLE_CA_FILE."
	case misnamed:
		return "Call the server by one of those names, or have its admin put this one in --advertise-url or in the certificate."
	}
	return ""
}

// probe runs a job that needs every link: a node fetches the binary from the
// server, an executor reaches its AM and fetches an upload, and the server reads a node's logs.
func (c *checker) probe(ctx context.Context, info client.ServerInfo) {
	name := info.User + "~doctor-" + strings.ToLower(rand.Text()[:6])
	began := time.Now()
	if err := c.submitProbe(ctx, name, info.User); err != nil {
		c.fail("container", "the trial job was refused: %v", err).fix("Mend what the message names, or pick another --queue.")
		return
	}
	// The job is examined and deleted even if the wait was cut short.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), contactTimeout)
		defer cancel()
		if err := c.removeProbe(ctx, name); err != nil {
			c.warn("container", "the trial job is left: %v", err).fix("Run 'heddle delete --outputs %s'.", name)
		}
	}()
	waiting, cancel := context.WithTimeout(ctx, c.Probe.Timeout)
	defer cancel()
	last, err := c.Server.Wait(waiting, name)
	switch status := last.Status; {
	case err != nil:
		why, _ := c.Server.Why(ctx, name)
		c.warn("container", "the trial job has not ended after %v: %s", time.Since(began).Round(time.Second), strings.Join(why.Reasons, "; ")).
			fix("If the cluster is only busy, pick another --queue or a longer --timeout. Otherwise see that nodes can open %s.", info.AdvertiseURL)
	case status.ExitCode == nil || *status.ExitCode != 0:
		c.fail("container", "the trial job failed: %.600s", diagnosticsOf(status)).
			fix("Every node must be able to open %s, and ports on other nodes. Set --listen and --advertise-url to an address that they reach.", info.AdvertiseURL)
	default:
		c.ok("container", "a trial job fetched from and reached %s, and ended in %.1fs", info.AdvertiseURL, time.Since(began).Seconds())
		c.probeLogs(ctx, name)
		c.probeOutputs(ctx, name, status.OutputDir)
	}
}

func (c *checker) submitProbe(ctx context.Context, name, user string) error {
	hash, err := c.Server.Upload(ctx, strings.NewReader(probeText), int64(len(probeText)))
	if err != nil {
		return err
	}
	role := framework.NewTaskRole(c.Probe.Tasks, `tee "$HEDDLE_OUTPUT_DIR/probe-$TASK_INDEX.txt" <probe.txt`)
	role.TaskService.SourceLocations = []string{framework.UploadLocation(framework.UploadSource, hash, "probe.txt")}
	job := framework.NewDescriptor()
	job.TaskRoles[probeRole] = role
	job.User.Name = user
	job.Description = new("The trial job of heddle doctor")
	// Together these put the tasks on different nodes, however soon each ends.
	job.Platform.AntiaffinityAllocation = true
	job.Platform.GangAllocation = true
	job.Platform.Queue = cmp.Or(c.Probe.Queue, job.Platform.Queue)
	_, err = c.Server.Create(ctx, name, &job)
	return err
}

func (c *checker) probeLogs(ctx context.Context, name string) {
	chunk, err := c.Server.Logs(ctx, name, probeRole, 0, client.LogOptions{})
	if err == nil && string(chunk.Data) != probeText {
		err = fmt.Errorf("it reads %.100q", chunk.Data)
	}
	if err != nil {
		c.warn(logsCheck, "the finished trial job's output cannot be read: %v", err).
			fix("Let the server reach the nodes' ports, and see that the blob folder has room. The server's log says why it could not copy them.")
		return
	}
	c.ok(logsCheck, "a finished task's output can be read")
}

func diagnosticsOf(status framework.Status) string {
	var parts []string
	for _, part := range []*string{status.ExitDescription, status.ExitDiagnostics} {
		if part != nil && *part != "" {
			parts = append(parts, strings.Join(strings.Fields(*part), " "))
		}
	}
	return strings.Join(parts, ": ")
}
