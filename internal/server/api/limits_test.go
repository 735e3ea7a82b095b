package api_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestLimitsOnRequests(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.Limits.MaxUploadBytes = 10 })
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	variables := ""
	for i := range 6 {
		variables += fmt.Sprintf(`"V%d": "%s", `, i, strings.Repeat("x", 100<<10))
	}
	for _, row := range []struct {
		name, media, path, body string
		status                  int
		message                 string
	}{
		{"nesting", "application/json", frameworks + "job", strings.Repeat("[", 65) + strings.Repeat("]", 65), 400, "64"},
		{"aliases", "application/yaml", frameworks + "job", aliases, 400, "500000"},
		{"stored size", "application/json", frameworks + "job", strings.Replace(noTasks, "{", `{"env": {`+variables+`"Z": ""}, `, 1), 413, "524288"},
		{"tasks", "application/json", frameworks + "job", strings.Replace(noTasks, "0", "50001", 1), 400, "50000"},
		{"ports", "application/json", frameworks + "job", strings.Replace(noTasks, `"true"`,
			`"true", "resource": {"cpuNumber": 1, "memoryMB": 1, "portDefinitions": {"a": {"count": 4097}}}`, 1), 400, "4096"},
		{"upload", "application/octet-stream", "/v1/Uploads/" + hashOf("eleven bytes"), "eleven bytes", 413, "10"},
	} {
		reply := f.admin.With("Content-Type", row.media).Do(t, put, row.path, row.body).Require(t, row.status)
		if !strings.Contains(reply.At("message").String(), row.message) {
			t.Errorf("the refusal of too much %s does not name the limit %s: %s", row.name, row.message, reply.Text)
		}
	}

	// These send no more than a head, so the refusal cannot have waited for the body.
	head := " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + f.Token + "\r\nContent-Type: application/json\r\n"
	for request, want := range map[string]int{
		"PUT " + frameworks + "job" + head + "Content-Length: 8388609\r\n\r\n":                                     413,
		"PUT /v1/Uploads/" + hashOf("") + head + "Content-Length: 99999999999\r\n\r\n":                             413,
		"PUT /v1/Uploads/" + hashOf("") + head + "Transfer-Encoding: chunked\r\n\r\nb\r\n0123456789a\r\n0\r\n\r\n": 413,
		"GET /v1" + head + "Padding: " + strings.Repeat("x", 70<<10) + "\r\n\r\n":                                  431,
	} {
		must.Equal(t, fmt.Sprintf("the status of %.60q", request), f.statusOf(t, request), want)
	}
	f.admin.Get(t, "/v1/Frameworks").Expect(t, `{"summarizedFrameworkInfos": []}`)
}

func (f fixture) statusOf(t *testing.T, request string) int {
	t.Helper()
	conn := must.Get(net.Dial("tcp", strings.TrimPrefix(f.URL(), "http://")))(t)
	defer conn.Close()
	must.Get(conn.Write([]byte(request)))(t)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must.Succeed(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEachCallerHasItsOwnRate(t *testing.T) {
	f := start(t, func(c *configs.Config) {
		c.Limits.RequestsPerSecond = 0.001
		c.Limits.RequestBurst = 5
	})
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	for range 5 {
		alice.Get(t, "/v1")
	}
	must.Equal(t, "when to try again", alice.Do(t, get, "/v1", "").Require(t, 429).Header.Get("Retry-After"), "1")
	bob.Get(t, "/v1")
	f.admin.Get(t, "/v1")
	f.stranger.Get(t, "/healthz")
}

func TestConcurrentWritesCannotPassTheTaskLimit(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.Limits.MaxTotalTasks = 10 })
	descriptor := servertest.Descriptor(t, `{taskRoles: {main: {taskNumber: 3, taskService: {entryPoint: sleep 600}}}}`)
	var writers sync.WaitGroup
	var accepted atomic.Int32
	for i := range 20 {
		writers.Go(func() {
			if _, err := f.Put(t.Context(), fmt.Sprint("job", i), descriptor); err == nil {
				accepted.Add(1)
			}
		})
	}
	writers.Wait()
	if n := accepted.Load(); n < 1 || n > 3 {
		t.Errorf("%d frameworks of 3 tasks were accepted under a limit of 10", n)
	}
}

func TestOddRequestsAreAnsweredAndHarmless(t *testing.T) {
	f := start(t, nil)
	f.admin.Do(t, put, frameworks+"job", noTasks).Require(t, 202)
	odd := []string{"%2E%2E", "%2E", "..%2F..%2Ftoken", "%00", "%FF", "-1", "99999999999999999999", "%3Cscript%3E", strings.Repeat("n", 256), strings.Repeat("%C3%A9", 3000)}
	for _, route := range f.operations(t) {
		attempt := func(url, body string) {
			reply := f.admin.Do(t, route.method, url, body)
			if reply.Status >= 500 || strings.Contains(reply.Text, f.Token) || strings.Contains(reply.Header.Get("Content-Type"), "html") {
				t.Errorf("%s %.200s %.50q: %d %.300s", route.method, url, body, reply.Status, reply.Text)
			}
		}
		for _, parameter := range route.At("parameters").Items() {
			for _, value := range odd {
				if key := parameter.At("name").String(); parameter.At("in").String() == "path" {
					attempt(route.url("{"+key+"}", value), route.body())
				} else {
					attempt(route.url()+"?"+key+"="+value, route.body())
				}
			}
		}
		for _, body := range []string{"[]", "null", "0", `""`, "\x00", "\xff\xfe{", `{"":null}`, `{"gpus": [64]}`, `{"taskRoles": {"a": null}}`} {
			if route.body() != "" {
				attempt(route.url(), body)
			}
		}
	}
	f.stranger.Get(t, "/readyz")
	f.admin.Get(t, frameworks+"job")
	log := must.Get(os.ReadFile(server.LogFile(f.DataDir)))(t)
	if strings.Contains(strings.ToLower(string(log)), "panic") {
		t.Errorf("the log tells of a panic:\n%s", log)
	}
}
