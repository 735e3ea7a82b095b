package yarn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
)

// lossyRM follows Hadoop's rules for response ids, and loses calls and replies
// when told to. Real RMs cannot be made to do that on cue.
type lossyRM struct {
	transport
	lose func(what string) bool

	registered bool
	responseID int32
	last       AllocateResponse
	open       map[int64]bool
	granted    map[int64]int
}

func (rm *lossyRM) register(context.Context, RegisterRequest) (Registration, error) {
	if rm.registered {
		return Registration{}, &RefusedError{Exception: "InvalidApplicationMasterRequestException"}
	}
	rm.registered = true
	if rm.lose("registration") {
		return Registration{}, ErrUnreachable
	}
	return Registration{}, nil
}

func (rm *lossyRM) allocate(_ context.Context, responseID int32, changes batch) (int32, AllocateResponse, error) {
	switch {
	case rm.lose("call"):
		return 0, AllocateResponse{}, ErrUnreachable
	case !rm.registered:
		return 0, AllocateResponse{}, &RefusedError{Exception: "ApplicationMasterNotRegisteredException"}
	case responseID+1 == rm.responseID:
		return rm.responseID, rm.last, nil
	case slices.ContainsFunc(changes.asks, tooLarge):
		return 0, AllocateResponse{}, &RefusedError{Exception: "InvalidResourceRequestException", Message: "too large"}
	}
	rm.responseID = responseID + 1
	rm.last = AllocateResponse{}
	for _, id := range slices.Sorted(maps.Keys(rm.open)) {
		rm.granted[id]++
		rm.last.Granted = append(rm.last.Granted, Container{ID: fmt.Sprint(id), AskID: id})
	}
	clear(rm.open)
	for _, ask := range changes.asks {
		rm.open[ask.ID] = true
	}
	if rm.lose("reply") {
		return 0, AllocateResponse{}, ErrUnreachable
	}
	return rm.responseID, rm.last, nil
}

func (rm *lossyRM) forget(string) {}

func tooLarge(ask Ask) bool { return ask.Resource.GPUs > 1 }

func TestEveryAskIsAnsweredOnceThroughLossesAndRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		never := func(string) bool { return false }
		rm := &lossyRM{lose: never, open: map[int64]bool{}, granted: map[int64]int{}}
		s := newSession(rm, ApplicationID{}, nil)
		must.Get(s.Register(t.Context(), RegisterRequest{}))(t)
		got, want := map[int64]string{}, map[int64]string{}
		beat := func(asks ...Ask) {
			response, _ := s.Allocate(t.Context(), AllocateRequest{Asks: asks})
			for _, container := range response.Granted {
				got[container.AskID] += "granted"
			}
			for _, refusal := range response.Refused {
				got[refusal.AskID] += "refused"
			}
		}
		rm.lose = func(what string) bool { return rapid.Bool().Draw(t, "lose the "+what) }
		for id := range rapid.Int64Range(1, 20).Draw(t, "asks") {
			ask := Ask{ID: id + 1, Resource: Resource{GPUs: rapid.Int64Range(0, 3).Draw(t, "GPUs")}}
			want[ask.ID] = map[bool]string{false: "granted", true: "refused"}[tooLarge(ask)]
			beat(ask)
			if rapid.IntRange(0, 5).Draw(t, "restart") == 5 {
				*rm = lossyRM{lose: rm.lose, open: map[int64]bool{}, granted: map[int64]int{}}
			}
		}
		rm.lose = never
		for range 3 {
			beat()
		}
		if !maps.Equal(got, want) || slices.ContainsFunc(slices.Collect(maps.Values(rm.granted)), func(n int) bool { return n > 1 }) {
			t.Fatalf("heard %v, want %v; the last RM granted %v", got, want, rm.granted)
		}
	})
}
