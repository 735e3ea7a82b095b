package api_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

// unplaceable has a role that can be scaled, and still starts no process.
const unplaceable = `{"taskRoles": {"main": {"taskNumber": 1, "taskService": {"entryPoint": "true", "resource": {"cpuNumber": 1, "memoryMB": 1, "gpuNumber": 60}}}}}`

func (f fixture) etag(t *testing.T, name string) string {
	t.Helper()
	return f.admin.Get(t, frameworks+name).Header.Get("ETag")
}

func TestAStaleWriteIsRefusedWithWhatHasChanged(t *testing.T) {
	f := start(t, nil)
	type write struct{ method, path, body string }
	for said, writes := range map[string][]write{
		"was scaled":                 {{put, "/TaskRoles/main/TaskNumber", `{"taskNumber": 2}`}},
		"was given a new version":    {{put, "", `{"version": 2, ` + unplaceable[1:]}},
		"was edited":                 {{put, "", `{"description": "x", ` + unplaceable[1:]}},
		"was stopped":                {{put, "/ExecutionType", `{"executionType": "STOP"}`}},
		"has a new run":              {{post, "/Submit?Replace=true", unplaceable}},
		"was deleted":                {{remove, "", ""}},
		"was deleted and made again": {{remove, "", ""}, {put, "", unplaceable}},
	} {
		name := strings.ReplaceAll(said, " ", "-")
		stale := f.admin.With("If-Match", f.admin.Do(t, put, frameworks+name, unplaceable).Require(t, 202).Header.Get("ETag"))
		for _, w := range writes {
			f.admin.Do(t, w.method, frameworks+name+w.path, w.body)
		}
		before := f.admin.Do(t, get, frameworks+name+"/AggregatedFrameworkRequest", "").Text
		for _, route := range f.operations(t) {
			if strings.Contains(route.path, "{name}") && route.At("description").String() == "Open to owners." {
				must.Contain(t, stale.Do(t, route.method, route.url("{name}", name), route.body()).Require(t, 412).Text, name+" "+said+" since")
			}
		}
		must.Equal(t, "the request", f.admin.Do(t, get, frameworks+name+"/AggregatedFrameworkRequest", "").Text, before)
	}
}

func TestConditionsAreReadAsTheRFCSays(t *testing.T) {
	f := start(t, nil)
	f.admin.With("If-Match", "*").Do(t, put, frameworks+"job", noTasks).Require(t, 412)
	tag := f.admin.With("If-None-Match", "*").Do(t, post, frameworks+"job/Submit", noTasks).Require(t, 200).Header.Get("ETag")
	for _, path := range []string{"", "/FrameworkRequest", "/Tasks"} {
		must.Equal(t, "the ETag of F"+path, f.admin.Get(t, frameworks+"job"+path).Header.Get("ETag"), tag)
	}
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"If-Match", "TAG", 202}, {"If-Match", "*", 202}, {"If-Match", `"a,b" ,TAG, W/"c"`, 202},
		{"If-Match", "W/TAG", 412}, {"If-Match", `"other"`, 412}, {"If-Match", `""`, 412}, {"If-Match", "-----", 412},
		{"If-None-Match", "*", 412}, {"If-None-Match", `"a", W/TAG`, 412}, {"If-None-Match", `"other"`, 202},
	} {
		caller := f.admin.With(c.header, strings.Replace(c.value, "TAG", f.etag(t, "job"), 1))
		reply := caller.Do(t, put, frameworks+"job/TaskRoles/main/TaskNumber", `{"taskNumber": 0}`).Require(t, c.status)
		if c.status == 202 {
			must.Equal(t, "the write's ETag", reply.Header.Get("ETag"), f.etag(t, "job"))
		}
	}
}

func TestOfRacingWritersOnlyOneWins(t *testing.T) {
	f := start(t, nil)
	for name, write := range map[string]func(servertest.Caller, string) servertest.Reply{
		"put": func(c servertest.Caller, path string) servertest.Reply { return c.Do(t, put, path, noTasks) },
		"submit": func(c servertest.Caller, path string) servertest.Reply {
			return c.Do(t, post, path+"/Submit?Replace=true", noTasks)
		},
		"scale": func(c servertest.Caller, path string) servertest.Reply {
			return c.Do(t, put, path+"/TaskRoles/main/TaskNumber", `{"taskNumber": 2}`)
		},
	} {
		f.admin.Do(t, put, frameworks+name, unplaceable).Require(t, 202)
		caller := f.admin.With("If-Match", f.etag(t, name))
		var refused atomic.Int32
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				if write(caller, frameworks+name).Status == 412 {
					refused.Add(1)
				}
			})
		}
		writers.Wait()
		must.Equal(t, "the refusals of "+name, refused.Load(), 7)
	}
}
