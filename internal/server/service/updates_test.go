package service_test

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

// submitUpdate stores what the Submit route does when it gives a live job other work.
func (w *world) submitUpdate(name string) {
	must.Succeed(w, w.store.UpdateRequest(w.Context(), name, func(request *zkstore.Request) error {
		request.Update++
		return nil
	}))
	w.wait(prompt)
}

func TestAnUpdateThatCameTooLateGetsOneMoreApplication(t *testing.T) {
	simulateCase(t, "the AM had decided", func(w *world) {
		w.start()
		w.put("job")
		am := w.startMaster("job")
		am.decide(0)
		w.submitUpdate("job")
		am.finish(0)
		w.startMaster("job").finish(9)
		w.requireExit("job", 9)
		w.requireSubmissions(2)
	})
	simulateCase(t, "the job had completed", func(w *world) {
		s := w.start()
		w.put("job")
		w.startMaster("job").finish(0)
		s.stop()
		w.submitUpdate("job")
		w.requireState("job", framework.FrameworkWaiting) // Readers never see the old success.
		w.start()
		w.startMaster("job").finish(9)
		w.requireExit("job", 9)
		w.requireSubmissions(2)
	})
}

func TestAStopCancelsAnUpdateForGood(t *testing.T) {
	simulate(t, func(w *world) {
		w.start()
		w.put("job")
		am := w.startMaster("job")
		w.submitUpdate("job")
		setExecution := func(to framework.ExecutionType) {
			must.Succeed(w, w.store.UpdateRequest(w.Context(), "job", func(request *zkstore.Request) error {
				request.Descriptor.ExecutionType = to
				return nil
			}))
			w.wait(prompt)
		}
		setExecution(framework.Stop)
		am.finish(framework.ExitAppStopFrameworkRequested)
		w.wait(10 * prompt)
		setExecution(framework.Start)
		w.requireExit("job", framework.ExitAppStopFrameworkRequested)
		w.requireSubmissions(1)
	})
}
