package client_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestListPagesAndFilters(t *testing.T) {
	s, ctx := start(t)
	for i, name := range []string{"train-b", "Serve", "train-a", "train-c"} {
		descriptor := stopped(t)
		descriptor.User.Name = fmt.Sprint("user", i%2)
		descriptor.Platform.Queue = fmt.Sprint("queue", i/2)
		must.Get(s.Put(ctx, name, descriptor))(t)
		must.Get(s.Wait(ctx, name))(t)
	}
	pages := func(options client.ListOptions) (names string) {
		for {
			page := must.Get(s.List(ctx, options))(t)
			for _, summary := range page.Summaries {
				names += summary.FrameworkName + " "
			}
			options.After = page.Next
			if page.Next == "" {
				return strings.TrimSpace(names)
			}
			names += "| "
		}
	}
	must.Equal(t, "pages", pages(client.ListOptions{Limit: 2}), "Serve train-a | train-b train-c")
	must.Equal(t, "search", pages(client.ListOptions{Search: "TRAIN", Limit: 2}), "train-a train-b | train-c")
	must.Equal(t, "user and queue", pages(client.ListOptions{User: "user1", Queue: "queue1"}), "train-c")
	must.Equal(t, "client type", pages(client.ListOptions{ClientType: "CLI"}), "")
	must.Eventually(t, "the list to show all as completed", func() bool {
		return pages(client.ListOptions{States: []framework.State{framework.ApplicationRunning, framework.FrameworkCompleted}}) == "Serve train-a train-b train-c"
	})
	must.Equal(t, "state", pages(client.ListOptions{States: []framework.State{framework.ApplicationRunning}}), "")
}

func TestAJobFromUploadToLogs(t *testing.T) {
	s, ctx := start(t)
	const script = `echo "task $TASK_INDEX"; echo oops >&2; exit $TASK_INDEX`
	hash := must.Get(s.Upload(ctx, strings.NewReader(script), int64(len(script))))(t)
	must.Get(s.Create(ctx, "job", servertest.Descriptor(t, `{taskRoles: {main: {taskNumber: 2, taskRetryPolicy: {maxRetryCount: 1},
  applicationCompletionPolicy: {minFailedTaskCount: null},
  taskService: {entryPoint: bash run.sh, sourceLocations: ["`+framework.UploadLocation(framework.UploadSource, hash, "run.sh")+`"]}}}}`)))(t)

	ended := must.Get(s.Wait(ctx, "job"))(t)
	must.Equal(t, "counts", ended.Roles, []client.RoleCounts{
		{Name: "main", TaskNumber: 2, Succeeded: 1, Failed: 1, States: map[framework.TaskState]int{framework.TaskCompleted: 2}},
	})
	for _, options := range []client.TaskOptions{{Failed: true}, {Offset: 1, Limit: 5}, {Role: "main", Offset: 1}} {
		if tasks := must.Get(s.Tasks(ctx, "job", options))(t).Tasks; len(tasks) != 1 || tasks[0].TaskIndex != 1 {
			t.Errorf("%+v selects %+v", options, tasks)
		}
	}
	must.Equal(t, "whole status", must.Get(s.Get(ctx, "job"))(t).Status, must.Get(s.AggregatedStatus(ctx, "job"))(t))

	history := must.Get(s.History(ctx, "job", client.HistoryOptions{Index: new(1)}))(t)
	if len(history.Frameworks) != 1 || len(history.Tasks) != 2 || history.Tasks[1].Attempt != 1 || history.Tasks[0].StderrTail != "oops\n" {
		t.Errorf("the history is %+v", history)
	}
	for _, row := range []struct {
		options client.LogOptions
		want    client.LogChunk
	}{
		{client.LogOptions{}, client.LogChunk{Data: []byte("task 1\n"), Attempt: 1, Complete: true}},
		{client.LogOptions{Attempt: new(0), Stream: client.Stderr}, client.LogChunk{Data: []byte("oops\n"), Complete: true}},
		{client.LogOptions{Offset: 1, Limit: 3}, client.LogChunk{Data: []byte("ask"), Offset: 1, Attempt: 1}},
		{client.LogOptions{Offset: -2}, client.LogChunk{Data: []byte("1\n"), Offset: 5, Attempt: 1, Complete: true}},
	} {
		row.want.FrameworkAttempt = ended.FrameworkAttempt
		must.Equal(t, fmt.Sprintf("%+v", row.options), must.Get(s.Logs(ctx, "job", "main", 1, row.options))(t), row.want)
	}
	is(t, errorOf(s.Logs(ctx, "job", "main", 1, client.LogOptions{Attempt: new(2)})), client.ErrNotFound, "no such attempt")
	must.Contain(t, string(must.Get(s.MasterLogs(ctx, "job", client.LogOptions{}))(t).Data), "framework=job")
	if warnings := must.Get(s.Put(ctx, "job", new(must.Get(s.Request(ctx, "job"))(t).Descriptor)))(t); len(warnings) != 1 || !strings.Contains(warnings[0], "does not run again") {
		t.Errorf("putting a completed version warns %q", warnings)
	}
}

func TestWatchReturnsWithAChange(t *testing.T) {
	s, ctx := start(t)
	must.Get(s.Put(ctx, "job", stopped(t)))(t)
	must.Get(s.Wait(ctx, "job"))(t)
	before := must.Get(s.Tasks(ctx, "job", client.TaskOptions{}))(t)
	changed := make(chan client.Snapshot)
	go func() { changed <- must.Get(s.Watch(ctx, "job", before.Revision, client.TaskOptions{}))(t) }()
	must.Succeed(t, s.SetProgress(ctx, "job", 0.5)) // This shows in no Snapshot of a completed job.
	must.Succeed(t, s.Migrate(ctx, "job", "c", framework.RackLevel))
	must.Succeed(t, s.Scale(ctx, "job", "main", 7))
	must.Equal(t, "tasks", (<-changed).Summary.TotalTaskNumber, 7)

	request := must.Get(s.AggregatedRequest(ctx, "job"))(t)
	must.Equal(t, "progress", request.OverrideProgress.ApplicationProgress, 0.5)
	must.Equal(t, "level", *request.Migrations["c"].AntiAffinityLevel, framework.RackLevel)
	must.Succeed(t, s.CancelMigration(ctx, "job", "c"))
	must.Equal(t, "migrations", len(must.Get(s.AggregatedRequest(ctx, "job"))(t).Migrations), 0)
	must.Succeed(t, s.Delete(ctx, "job"))
	is(t, errorOf(s.Wait(ctx, "job")), client.ErrNotFound, "job")
}
