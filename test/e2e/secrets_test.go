package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestNoSecretReachesALogOrLaunchScript(t *testing.T) {
	t.Parallel()
	const variable, password, signature = "the-variable", "the-password", "the-signature"
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer site.Close()
	server := harness.Start(t, harness.Hadoop, harness.Options{HDFS: true, Env: []string{"HEDDLE_ZOOKEEPER_SECRET=" + harness.ZooKeeperSecret}})
	descriptor := workers(1, "unset KEY; env; echo ready; exec sleep 600")
	descriptor.Env = map[string]string{"KEY": variable}
	worker(descriptor).TaskService.SourceLocations = []string{fmt.Sprintf("http://me:%s@%s/weights?sig=%s", password, site.Listener.Addr(), signature)}
	job := submit(server, "discreet", descriptor)
	job.AwaitLog("worker", 0, "ready")
	running := job.Snapshot()

	texts := containerFiles(t, server, *running.Status.ApplicationID)
	texts["FrameworkInfo.json"] = publishedInfo(t, server, job.Name)
	texts["the server's log"] = server.Log()
	texts["the server's settings"] = string(must.Get(json.Marshal(must.Get(server.LauncherStatus(t.Context()))(t)))(t))

	secrets := masterSecrets(t, job.MasterPID())
	secrets["the task's secret"] = string(protocol.TaskSecret([]byte(secrets["the application's secret"]), *running.Tasks[0].ContainerID))
	for _, secret := range []string{server.Token, harness.ZooKeeperSecret, variable, password, signature} {
		secrets[secret] = secret
	}
	for name, secret := range secrets {
		raw := []byte(secret)
		for _, form := range []string{secret, hex.EncodeToString(raw), base64.RawStdEncoding.EncodeToString(raw), base64.RawURLEncoding.EncodeToString(raw)} {
			for place, text := range texts {
				if strings.Contains(text, form) {
					t.Errorf("%s is in %s", name, place)
				}
			}
		}
	}
}

// containerFiles reads an application's logs and launch scripts, and decodes the settings in those.
func containerFiles(t *testing.T, server *harness.Server, application string) map[string]string {
	texts, scripts := map[string]string{}, 0
	boot := regexp.MustCompile(protocol.BootVariable + `="([\w-]+)"`)
	for _, path := range must.Get(filepath.Glob(filepath.Join(server.Cluster.Dir(), "nm*", "logs", application, "*", "*")))(t) {
		text, _ := os.ReadFile(path) // Some are folders.
		texts[path] = string(text)
		if match := boot.FindStringSubmatch(texts[path]); match != nil {
			texts[path] += string(must.Get(base64.RawURLEncoding.DecodeString(match[1]))(t))
			scripts++
		}
	}
	if scripts < 2 {
		t.Fatalf("found %d launch scripts, want the AM's and the task's", scripts)
	}
	return texts
}

func publishedInfo(t *testing.T, server *harness.Server, name string) string {
	files, to := must.Get(hdfs.New(hdfs.Config{Address: server.Cluster.NameNodeAddress(), User: "default"}))(t), filepath.Join(t.TempDir(), "info")
	var text string
	must.Eventually(t, "the running task in FrameworkInfo.json", func() bool {
		if files.Download(t.Context(), hdfs.FrameworkDir(server.HDFSRoot(), name)+"/FrameworkInfo.json", to, archive.Limits{}) == nil {
			text = string(must.Get(os.ReadFile(to))(t))
			must.Succeed(t, os.Remove(to))
		}
		return strings.Contains(text, "CONTAINER_RUNNING")
	})
	return text
}

// masterSecrets reads an AM's token file.
func masterSecrets(t *testing.T, pid int) map[string]string {
	environment := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)))(t)
	path := regexp.MustCompile(credentials.FileVariable + "=([^\x00]+)").FindSubmatch(environment)[1]
	held := must.Get(credentials.ReadFile(string(path)))(t).Secrets
	logins := regexp.MustCompile(`"password":"(\w+)"`).FindAllStringSubmatch(string(held[protocol.StoreAlias]), -1)
	must.Equal(t, "the AM's logins to ZooKeeper", len(logins), 2)
	return map[string]string{
		"the application's secret": string(held[protocol.SecretAlias]),
		"a login to ZooKeeper":     logins[0][1],
		"another login":            logins[1][1],
	}
}
