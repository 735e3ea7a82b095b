package framework

import (
	"slices"
	"strings"
)

// Phase is what a job as a whole spends its time on.
type Phase string

// The phases of a job.
const (
	// PhaseWaiting is the wait for admission, the ApplicationMaster and containers.
	PhaseWaiting Phase = "waiting"
	// PhaseFetching lasts from the grant of the containers to the start of the commands.
	PhaseFetching Phase = "fetching"
	// PhaseStarting lasts from then until the job shows that it is at work.
	PhaseStarting Phase = "starting"
	PhaseRunning  Phase = "running"
	// PhaseLost is one restart: all from a fault, or an order to stop, until the job runs again.
	PhaseLost Phase = "lost"
	// PhaseEnding lasts from the end of the job's work to its completion.
	PhaseEnding Phase = "ending"
)

// Phases are all of them, in the order in which they are shown.
var Phases = []Phase{PhaseWaiting, PhaseFetching, PhaseStarting, PhaseRunning, PhaseLost, PhaseEnding}

const (
	// MaxSpans is how many spans a Goodput keeps.
	MaxSpans           = 48
	maxSpanReasonBytes = 200
)

// Goodput says where a job's time has gone. The job is in one phase at a time, so the parts add
// up to the time from its submission to the end of the last span. The methods leave their
// receiver as it is.
type Goodput struct {
	WaitingMs  int64 `json:"waitingMs"`
	FetchingMs int64 `json:"fetchingMs"`
	StartingMs int64 `json:"startingMs"`
	RunningMs  int64 `json:"runningMs"`
	LostMs     int64 `json:"lostMs"`
	EndingMs   int64 `json:"endingMs"`
	// RunningShare is RunningMs over the sum of the parts, from 0 to 1.
	RunningShare float64 `json:"runningShare"`
	// RestartCount counts the spans in PhaseLost, those that are no longer kept too.
	RestartCount int `json:"restartCount"`
	// Spans are the latest, oldest first. A job that has not completed is still in the last.
	Spans []Span `json:"spans,omitempty"`
}

// Span is a stretch of time in one phase.
type Span struct {
	Phase          Phase `json:"phase"`
	StartTimestamp int64 `json:"startTimestamp"`
	DurationMs     int64 `json:"durationMs"`
	// Reason says why the job restarted. It is empty until that is known.
	Reason string `json:"reason,omitempty"`
}

func (s Span) end() int64 { return s.StartTimestamp + s.DurationMs }

// IsZero reports whether no account has been kept.
func (g Goodput) IsZero() bool { return len(g.Spans) == 0 && g.TotalMs() == 0 }

// Last is the latest span, or the zero one.
func (g Goodput) Last() Span {
	if len(g.Spans) == 0 {
		return Span{}
	}
	return g.Spans[len(g.Spans)-1]
}

// Brief leaves out all spans but the last.
func (g Goodput) Brief() Goodput {
	g.Spans = slices.Clone(g.Spans[max(0, len(g.Spans)-1):])
	return g
}

// Ms is the time spent in a phase.
func (g Goodput) Ms(phase Phase) int64 { return *g.part(phase) }

// TotalMs is the sum of the parts.
func (g Goodput) TotalMs() int64 {
	return g.WaitingMs + g.FetchingMs + g.StartingMs + g.RunningMs + g.LostMs + g.EndingMs
}

func (g *Goodput) part(phase Phase) *int64 {
	switch phase {
	case PhaseFetching:
		return &g.FetchingMs
	case PhaseStarting:
		return &g.StartingMs
	case PhaseRunning:
		return &g.RunningMs
	case PhaseLost:
		return &g.LostMs
	case PhaseEnding:
		return &g.EndingMs
	}
	return &g.WaitingMs
}

func (g *Goodput) add(phase Phase, ms int64) {
	*g.part(phase) += ms
	g.RunningShare = float64(g.RunningMs) / float64(max(g.TotalMs(), 1))
}

// Until makes the account end at a timestamp. The last span lasts until then, and whatever
// came later is taken back.
func (g Goodput) Until(timestamp int64) Goodput {
	for len(g.Spans) > 1 && g.Last().StartTimestamp > timestamp {
		g = g.Undo()
	}
	if len(g.Spans) == 0 {
		return g
	}
	g.Spans = slices.Clone(g.Spans)
	last := &g.Spans[len(g.Spans)-1]
	duration := max(timestamp-last.StartTimestamp, 0)
	g.add(last.Phase, duration-last.DurationMs)
	last.DurationMs = duration
	return g
}

// Enter begins a span at a timestamp, though no earlier than the last began. A phase that the
// job is in already just goes on, except that each restart has a span of its own.
func (g Goodput) Enter(phase Phase, timestamp int64, reason string) Goodput {
	timestamp = max(timestamp, g.Last().StartTimestamp)
	g = g.Until(timestamp)
	if phase == g.Last().Phase && phase != PhaseLost {
		return g
	}
	if phase == PhaseLost {
		g.RestartCount++
	}
	if len(reason) > maxSpanReasonBytes {
		reason = strings.ToValidUTF8(reason[:maxSpanReasonBytes-len("…")], "") + "…"
	}
	g.Spans = append(g.Spans[max(0, len(g.Spans)+1-MaxSpans):], Span{Phase: phase, StartTimestamp: timestamp, Reason: reason})
	return g
}

// Undo takes the last span back, so that the job is in the one before it again.
func (g Goodput) Undo() Goodput {
	last := g.Last()
	g.add(last.Phase, -last.DurationMs)
	if last.Phase == PhaseLost {
		g.RestartCount--
	}
	g.Spans = g.Spans[:max(0, len(g.Spans)-1)]
	return g
}

// Recast gives the last span another phase or reason, from its start on.
func (g Goodput) Recast(phase Phase, reason string) Goodput {
	last := g.Last()
	return g.Undo().Enter(phase, last.StartTimestamp, reason).Until(last.end())
}

// Then goes on with the account that an application has kept, by another host's clock. That
// is moved in time if it would begin before g ends, or end after notAfter. If g ends in a restart,
// all that the application did before it ran is lost to that restart.
func (g Goodput) Then(next Goodput, notAfter int64) Goodput {
	if len(g.Spans) == 0 || len(next.Spans) == 0 {
		return g
	}
	start := next.Last().end() - next.TotalMs()
	shift := max(g.Last().end()-start, min(notAfter-next.Last().end(), 0))
	g = g.Until(start + shift)
	restarting := g.Last().Phase == PhaseLost

	dropped := next
	for len(dropped.Spans) > 0 {
		dropped = dropped.Undo()
	}
	if dropped.TotalMs() != 0 || dropped.RestartCount != 0 {
		for _, phase := range Phases {
			if restarting && phase.leadsIn() {
				g.add(PhaseLost, dropped.Ms(phase))
			} else {
				g.add(phase, dropped.Ms(phase))
			}
		}
		g.RestartCount += dropped.RestartCount
		g.Spans = nil // They would no longer join up with the rest.
		restarting = false
	}
	for _, span := range next.Spans {
		restarting = restarting && span.Phase.leadsIn()
		if !restarting {
			g = g.Enter(span.Phase, span.StartTimestamp+shift, span.Reason)
		}
	}
	return g.Until(next.Last().end() + shift)
}

func (p Phase) leadsIn() bool { return p == PhaseWaiting || p == PhaseFetching || p == PhaseStarting }
