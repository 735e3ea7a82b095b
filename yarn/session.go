package yarn

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/pace"
)

const (
	firstFinishWait = 20 * time.Millisecond
	maxFinishWait   = time.Second
	// maxRepairs bounds how often one call registers again or corrects its response id.
	maxRepairs = 3
)

// transport carries an ApplicationMaster's calls, one attempt at each.
type transport interface {
	register(ctx context.Context, request RegisterRequest) (Registration, error)
	allocate(ctx context.Context, responseID int32, changes batch) (next int32, reply AllocateResponse, err error)
	finish(ctx context.Context, status FinalStatus, diagnostics string) (confirmed bool, err error)
	// start returns a *RefusedError only if the container has certainly not started.
	start(ctx context.Context, container Container, launch LaunchContext) error
	// forget drops what was kept for a container that has completed.
	forget(containerID string)
	io.Closer
}

// session is the Master. It keeps the promises of that interface on either transport.
type session struct {
	transport   transport
	log         logrus.FieldLogger
	application ApplicationID
	tracker     *askTracker

	// registered is nil until Register succeeds.
	registered *RegisterRequest
	// mustRegister is set from when the RM disowns the registration until it is renewed.
	mustRegister bool
	responseID   int32
	// inFlight is a batch whose reply has not come. It must be sent again as it
	// is: if the RM did handle it, it repeats its reply and ignores the body.
	inFlight *batch
	// probing sends asks one shape at a time, to find which the RM refuses.
	probing bool
}

func newSession(t transport, application ApplicationID, log logrus.FieldLogger) *session {
	if log == nil {
		log = &logrus.Logger{Level: logrus.PanicLevel}
	}
	return &session{transport: t, log: log, application: application, tracker: newAskTracker()}
}

var errNotRegistered = errors.New("yarn: Register has not succeeded")

func (s *session) Register(ctx context.Context, request RegisterRequest) (Registration, error) {
	registration, err := s.transport.register(ctx, request)
	if err != nil {
		return Registration{}, wrap(err, "register with the ResourceManager")
	}
	s.registered = &request
	s.tracker.adopt(registration.Containers)
	return registration, nil
}

func (s *session) Allocate(ctx context.Context, request AllocateRequest) (AllocateResponse, error) {
	request.Release = slices.DeleteFunc(slices.Clone(request.Release), s.isForeign)
	s.tracker.record(request)
	if s.registered == nil {
		return AllocateResponse{}, errNotRegistered
	}
	if err := s.flush(ctx, clampProgress(request.Progress)); err != nil {
		return AllocateResponse{}, wrap(err, "heartbeat")
	}
	response := s.tracker.takeUnreported()
	for _, status := range response.Completed {
		s.transport.forget(status.ID)
	}
	return response, nil
}

// isForeign finds releases that would make the RM refuse the whole call.
func (s *session) isForeign(containerID string) bool {
	id, err := ParseContainerID(containerID)
	foreign := err != nil || id.Attempt.Application != s.application
	if foreign {
		s.log.WithField("container", containerID).Warn("Not releasing a container that is not this application's")
	}
	return foreign
}

func clampProgress(progress float32) float32 {
	if math.IsNaN(float64(progress)) {
		return 0
	}
	return min(max(progress, 0), 1)
}

// flush calls the RM until it has every change.
func (s *session) flush(ctx context.Context, progress float32) error {
	for repairs := 0; ; {
		if err := s.renewRegistration(ctx); err != nil {
			return err
		}
		complete := s.inFlight == nil && !s.probing
		if s.inFlight == nil {
			s.inFlight = new(s.tracker.take(s.probing))
			s.inFlight.progress = progress
		}
		next, reply, err := s.transport.allocate(ctx, s.responseID, *s.inFlight)
		switch {
		case err == nil:
			s.responseID = next
			s.inFlight = nil
			s.tracker.apply(reply)
			if complete || !s.tracker.hasUnsent() {
				s.probing = false
				return nil
			}
		case s.dropRefused(err):
		case repairs < maxRepairs && s.repair(err):
			repairs++
		default:
			return err
		}
	}
}

// invalidAsk matches the exceptions for an ask that is too large or has a bad
// label. FairScheduler's is misspelt, and arrives inside a plain YarnException.
var invalidAsk = lazy.Regexp(`Invalid(Label)?Resourc?eRequestException`)

// dropRefused handles an RM that refuses a whole call for one bad part of it. Each
// time that it returns true, the next batch is smaller.
func (s *session) dropRefused(err error) bool {
	refusal, ok := errors.AsType[*RefusedError](err)
	if !ok {
		return false
	}
	sent := *s.inFlight
	switch {
	case invalidAsk().MatchString(refusal.Exception+" "+refusal.Message) && len(sent.asks) > 0:
		s.probing = slices.ContainsFunc(sent.asks, func(ask Ask) bool { return !sameShape(ask, sent.asks[0]) })
		if !s.probing {
			s.tracker.refuse(sent.asks, refusal.Message)
		}
	case refusal.Exception == "InvalidContainerReleaseException":
		// Without KeepContainers, an earlier attempt's containers are gone and may not be named.
		kept := slices.DeleteFunc(slices.Clone(sent.releases), func(id string) bool { return strings.Contains(refusal.Message, id) })
		if len(kept) == len(sent.releases) {
			return false
		}
		sent.releases = kept
	default:
		return false
	}
	s.tracker.putBack(sent)
	s.inFlight = nil
	return true
}

var expectedResponseID = lazy.Regexp(`expect responseId to be (\d+)`)

// repair handles an RM whose idea of the session differs from ours.
func (s *session) repair(err error) bool {
	refusal, ok := errors.AsType[*RefusedError](err)
	if !ok {
		return false
	}
	if refusal.Exception == "ApplicationMasterNotRegisteredException" {
		s.log.Warn("The ResourceManager has restarted; registering again")
		if s.inFlight != nil {
			s.tracker.putBack(*s.inFlight)
		}
		s.tracker.restate()
		s.mustRegister = true
		s.inFlight = nil
		s.responseID = 0
		return true
	}
	if match := expectedResponseID().FindStringSubmatch(refusal.Message); match != nil {
		expected, err := strconv.ParseInt(match[1], 10, 32)
		s.responseID = int32(expected)
		return err == nil
	}
	return false
}

func (s *session) renewRegistration(ctx context.Context) error {
	if !s.mustRegister {
		return nil
	}
	registration, err := s.transport.register(ctx, *s.registered)
	// "Already registered" means that the reply to the last try was lost.
	if err != nil && !threw(err, "InvalidApplicationMasterRequestException") {
		return wrap(err, "register again")
	}
	s.mustRegister = false
	s.tracker.adoptLate(registration.Containers)
	return nil
}

func (s *session) Finish(ctx context.Context, status FinalStatus, diagnostics string) error {
	if s.registered == nil {
		return errNotRegistered
	}
	mayHaveArrived := false
	for wait := firstFinishWait; ; wait = min(2*wait, maxFinishWait) {
		confirmed, err := false, s.renewRegistration(ctx)
		if err == nil {
			confirmed, err = s.transport.finish(ctx, status, diagnostics)
		}
		switch {
		case confirmed, mayHaveArrived && errors.Is(err, ErrAttemptOver):
			return nil
		case err == nil:
			mayHaveArrived = true
		case !errors.Is(err, ErrUnreachable) && !s.repair(err):
			return wrap(err, "finish the application")
		}
		if ended := pace.Sleep(ctx, wait); ended != nil {
			return wrap(errors.Join(ended, err), "finish the application")
		}
	}
}

func (s *session) StartContainer(ctx context.Context, container Container, launch LaunchContext) error {
	if err := launch.validate(); err != nil {
		return wrap(err, "start %s", container.ID)
	}
	was := s.tracker.setStarted(container.ID, true)
	err := s.transport.start(ctx, container, launch)
	if _, refused := errors.AsType[*RefusedError](err); refused {
		s.tracker.setStarted(container.ID, was)
	}
	return wrap(err, "start %s", container.ID)
}

func (s *session) Close() error { return s.transport.Close() }

// threw reports whether err is a server's exception of one of these classes.
func threw(err error, exceptions ...string) bool {
	refusal, ok := errors.AsType[*RefusedError](err)
	return ok && slices.Contains(exceptions, refusal.Exception)
}
