package yarn_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/embedded"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestContractOnEmbedded(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the embedded cluster runs containers only on Linux")
	}
	t.Parallel()
	runAll(t, embeddedCluster(t), contract)
}

// hosted is an in-process AM that only waits to be crashed.
type hosted struct {
	embedded.Attempt
	crash context.CancelFunc
}

func embeddedCluster(t *testing.T) cluster {
	var attempts sync.Map
	scheduler := configs.DefaultScheduler()
	scheduler.UserAsDefaultQueue = false
	on := must.Get(embedded.Start(context.Background(), embedded.Config{
		DataDir: t.TempDir(), Secret: "secret", Scheduler: &scheduler,
		Nodes: slices.Repeat([]configs.Node{{MemoryMB: 16384, CPUs: 32, GPUs: new(4)}}, 3),
		RunMaster: func(ctx context.Context, attempt embedded.Attempt) error {
			ctx, crash := context.WithCancel(ctx)
			defer crash()
			attempts.Store(attempt.AttemptID, hosted{attempt, crash})
			<-ctx.Done()
			return errors.New("crashed")
		},
	}))(t)
	client := must.Get(yarn.NewClient(yarn.Config{URLs: []string{on.URL()}, Secret: "secret"}))(t)
	t.Cleanup(func() {
		must.Eventually(t, "the containers to end", on.Idle)
		must.Succeed(t, errors.Join(client.Close(), on.Close()))
	})
	return cluster{client, func(t *testing.T, submission *yarn.Submission) func(int) *attempt {
		submission.Launch.Command = "unused"
		submission.Tags = append(submission.Tags, protocol.InProcessTag)
		application := must.Get(yarn.ParseApplicationID(submission.ID))(t)
		return func(number int) *attempt {
			var found any
			must.Eventually(t, "the AM to start", func() (ok bool) {
				found, ok = attempts.Load(yarn.AttemptID{Application: application, Number: number}.String())
				return ok
			})
			am := found.(hosted)
			master := must.Get(yarn.NewRESTMaster(yarn.Config{URLs: []string{am.URL}, Secret: am.Token}, am.ApplicationID))(t)
			t.Cleanup(func() { _ = master.Close() })
			return &attempt{Master: master, t: t, secrets: am.Secrets, crash: am.crash}
		}
	}, func(string) bool { return true }}
}
