package livelogs

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
)

func write(t *testing.T, dir tasklog.Dir, name, text string) {
	must.Succeed(t, os.WriteFile(filepath.Join(string(dir), name), []byte(text), 0o600))
}

func TestASourceServesItsStreamsToThoseWithItsSecret(t *testing.T) {
	dir, text := tasklog.Dir(t.TempDir()), strings.Repeat("0123456789", chunkBytes/4)
	write(t, dir, "stdout", text)
	write(t, dir, "launch_container.sh", "not a stream")
	write(t, dir, "../beside", "outside the folder")
	source := must.Get(Listen("127.0.0.1", dir, []byte("secret")))(t)
	defer source.Close()
	client := NewClient()
	defer client.Close()

	folder := client.Folder(source.Address(), "c", []byte("secret"))
	must.Equal(t, "files", must.Get(folder.List(t.Context()))(t), []tasklog.File{{Name: "stdout", Size: int64(len(text))}})
	span := must.Get(tasklog.Open(t.Context(), folder, 0, tasklog.Stdout, 7, 1<<30))(t)
	must.Equal(t, "the text is right", string(must.Get(io.ReadAll(span))(t)) == text[7:], true)

	_, err := tasklog.ReadRange(t.Context(), folder, "../beside", 0, 1)
	must.Contain(t, fmt.Sprint(err), "503")
	_, err = client.Folder(source.Address(), "c", []byte("another's")).List(t.Context())
	must.Contain(t, fmt.Sprint(err), "401")
	_, err = Listen("", dir, nil)
	must.Contain(t, fmt.Sprint(err), "not an IP address")
}

// What a Source holds counts against its container's memory, and anybody can connect to it.
func TestASourceHoldsLittleForStrangers(t *testing.T) {
	source := must.Get(Listen("127.0.0.1", tasklog.Dir(t.TempDir()), []byte("secret")))(t)
	defer source.Close()
	send := func(headers, body string) net.Conn {
		conn := must.Get(net.Dial("tcp", source.Address()))(t)
		t.Cleanup(func() { _ = conn.Close() })
		must.Get(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: node\r\n%s\r\n%s", readPath, headers, body))(t)
		return conn
	}
	status := func(conn net.Conn, patience time.Duration) string {
		must.Succeed(t, conn.SetReadDeadline(time.Now().Add(patience)))
		line, err := bufio.NewReader(conn).ReadString('\n')
		return fmt.Sprint(line, err)
	}
	const unfinished, soon = "Content-Length: 1000000\r\n", idleTimeout / 2
	long := strings.Repeat("x", 4*maxRequestBytes)
	must.Contain(t, status(send("Long: "+long+"\r\n", ""), soon), "431")
	must.Contain(t, status(send(unfinished, long), soon), "401")

	var held []net.Conn
	for range maxConnections {
		held = append(held, send("Content-Length: 100\r\n", ""))
	}
	oneMore := send("", "")
	must.Contain(t, status(oneMore, 100*time.Millisecond), "timeout")
	must.Succeed(t, held[0].Close())
	must.Contain(t, status(oneMore, soon), "401")
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestASilentHostCostsOneTimeout(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		calls := 0
		client := &Client{http: &http.Client{Transport: transport(func(request *http.Request) (*http.Response, error) {
			calls++
			<-request.Context().Done()
			return nil, request.Context().Err()
		})}}
		for _, address := range []string{"node:1", "node:2"} {
			_, _ = client.Folder(address, "c", nil).List(t.Context())
		}
		must.Equal(t, "calls", calls, 1)
		time.Sleep(silenceMemory)
		_, _ = client.Folder("node:1", "c", nil).List(t.Context())
		must.Equal(t, "calls later", calls, 2)
	})
}

func TestLogsAreOfferedToTheLeaderWhenTheyGrow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var calls []string
		leader, pause := "b", time.Duration(0)
		offerer := &Offerer{
			Dir: tasklog.Dir(t.TempDir()), Address: func() string { return "" }, Servers: func() []string { return []string{"http://a", "http://b"} },
			Client: &http.Client{Transport: transport(func(request *http.Request) (*http.Response, error) {
				mu.Lock()
				defer mu.Unlock()
				var offer protocol.LogsOffer
				_ = json.NewDecoder(request.Body).Decode(&offer)
				calls = append(calls, fmt.Sprint(request.Host, " ", offer.Whole))
				reply := httptest.NewRecorder()
				err := json.NewEncoder(reply).Encode(protocol.LogsTaken{Copied: request.Host == leader, Pause: pause})
				return reply.Result(), err
			})},
		}
		step := func(what string, change func(), wait time.Duration, want ...string) {
			t.Helper()
			mu.Lock()
			change()
			mu.Unlock()
			time.Sleep(wait)
			mu.Lock()
			defer mu.Unlock()
			must.Equal(t, what, calls, want)
			calls = nil
		}
		text := ""
		grow := func() {
			text += "line\n"
			write(t, offerer.Dir, "stdout", text)
		}
		stop := offerer.Start(t.Context())

		step("a quiet command", func() { write(t, offerer.Dir, tasklog.ExecutorLog, "started") }, time.Hour)
		step("its first line", grow, time.Hour, "a false", "b false")
		step("a busy leader", func() { pause = time.Minute; grow() }, Period, "b false")
		step("during its pause", grow, time.Minute-Period)
		step("after it", func() {}, time.Hour, "b false")
		step("a new leader", func() { leader = "a"; grow() }, time.Hour, "b false", "a false")
		stop()
		offerer.Finish(true)
		must.Equal(t, "the last offer", calls, []string{"a true"})
	})
}
