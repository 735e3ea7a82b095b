package executor

import (
	"sync"
	"time"

	"github.com/heddle/heddle/framework"
)

// activity reports to the AM what is being done with the sources. Each report costs a write to
// the store, and most sources take milliseconds, so none is sent during quietPreparation.
type activity struct {
	report func(step framework.Activity, source string)

	mu     sync.Mutex
	step   framework.Activity
	source string
	timer  *time.Timer
	// slow is set once the timer has fired.
	slow bool
}

func (a *activity) begin(step framework.Activity, source string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.step = step
	a.source = source
	if a.timer == nil {
		a.timer = time.AfterFunc(quietPreparation, a.becomeSlow)
	}
	if a.slow {
		a.report(step, source)
	}
}

func (a *activity) becomeSlow() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.step == "" { // The timer fired while end was stopping it.
		return
	}
	a.slow = true
	a.report(a.step, a.source)
}

// end must be the last call. Nothing is reported after it returns.
func (a *activity) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.step = ""
	if a.timer != nil {
		a.timer.Stop()
	}
	if a.slow {
		a.report("", "")
	}
}
