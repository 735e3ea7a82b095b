package service_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// strangersRM is the RM, with its access lists on, as anyone but an application's owner calls it.
type strangersRM struct{ *fakeRM }

var errForbidden = &yarn.RefusedError{Server: "rm", Status: http.StatusForbidden, Message: "Unauthorized attempt to kill"}

func (rm strangersRM) Kill(context.Context, string, string) error { return errForbidden }

func (rm strangersRM) Applications(ctx context.Context, filter yarn.ApplicationFilter) ([]yarn.Application, error) {
	reports, err := rm.fakeRM.Applications(ctx, filter)
	for i := range reports {
		reports[i].AMLogsURL = ""
		reports[i].Redacted = true
	}
	return reports, err
}

// putAsAnn starts a job on an RM that only its user has rights on.
func (w *world) putAsAnn() (applicationID string) {
	w.config.InProcess = true
	w.config.RM = strangersRM{w.rm}
	w.config.RMAs = func(user string) service.ResourceManager {
		if user == "ann" {
			return w.rm
		}
		return strangersRM{w.rm}
	}
	w.start()
	w.put("job", func(d *framework.Descriptor) { d.User.Name = "ann" })
	id := *w.status("job").ApplicationID
	w.rm.change(id, func(a *application) { a.User = "ann" })
	w.wait(time.Minute)
	return id
}

func TestAChangeThatOnlyTheOwnerMaySeeIsNoticed(t *testing.T) {
	simulate(t, func(w *world) {
		w.replaceMaster(w.putAsAnn(), hadoopsAccount)
		w.wait(2 * time.Second)
		must.Contain(w, w.status("job").MasterWarning, "exitCode: 1")
	})
}

func TestAnApplicationIsKilledAsItsOwnerThoughTheJobHasAnotherUser(t *testing.T) {
	simulate(t, func(w *world) {
		w.putAsAnn()
		w.put("job", stopped, func(d *framework.Descriptor) { d.User.Name = "bob" })
		w.wait(time.Second)
		must.Match(w, "applications", w.rm.unfinished(), nil)
	})
}

func TestARefusedKillIsShownAndRepeated(t *testing.T) {
	simulate(t, func(w *world) {
		id := w.putAsAnn()
		w.rm.change(id, func(a *application) { a.User = "another" })
		w.put("job", stopped)
		w.wait(time.Minute)
		refused := w.status("job")
		must.Contain(w, refused.KillError, "403 Forbidden")
		must.Match(w, "the reason", refused.WaitingReason, refused.KillError)

		w.rm.change(id, func(a *application) { a.User = "ann" })
		w.wait(time.Minute)
		must.Match(w, "the error", w.requireExit("job", framework.ExitAppStopFrameworkRequested).KillError, "")
	})
}
