package selection

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/heddle/heddle/framework"
)

// Policy names a way of choosing among the nodes that fit.
type Policy string

const (
	// PolicyHeddle packs by demand and picks the best-linked GPUs. It is the default.
	PolicyHeddle Policy = "heddle"
	// PolicyLauncher is FrameworkLauncher's order and GPU choice.
	PolicyLauncher Policy = "launcher"
)

// ParsePolicy reads a policy's name in any letter case. Empty means PolicyHeddle.
func ParsePolicy(name string) (Policy, error) {
	switch Policy(strings.ToLower(strings.TrimSpace(name))) {
	case "", PolicyHeddle:
		return PolicyHeddle, nil
	case PolicyLauncher:
		return PolicyLauncher, nil
	}
	return "", fmt.Errorf("unknown placement policy %q: use %s or %s", name, PolicyHeddle, PolicyLauncher)
}

const (
	defaultMinPort = 2000
	// defaultMaxPort is the last port below Linux's ephemeral range, from which
	// any outgoing connection could take a port before the task binds it.
	defaultMaxPort              = 32767
	defaultCandidateNodesFactor = 2
)

// Options tune selection. The zero value gives the defaults.
type Options struct {
	Policy Policy
	// Rand breaks ties and spreads ports. Nil means a fixed seed, with which
	// all AMs would reach for the same ports, so an AM passes its own.
	Rand *rand.Rand
	// Demand steers packing. The manager reads it and never changes it; the
	// caller may go on observing between calls, which takes effect within a
	// number of placements. Nil means nothing is known.
	Demand *Demand
	// MinPort (amContainerMinPort, 2000) is the lowest dynamic port of a node
	// without PortRanges.
	MinPort int
	// CandidateNodesFactor is PolicyLauncher's amCandidateNodesFactor (2).
	CandidateNodesFactor int
}

func (o Options) withDefaults() Options {
	if o.Rand == nil {
		o.Rand = rand.New(rand.NewPCG(1, 1))
	}
	if o.Demand == nil {
		o.Demand = &Demand{}
	}
	o.MinPort = cmp.Or(max(o.MinPort, 0), defaultMinPort)
	o.CandidateNodesFactor = cmp.Or(max(o.CandidateNodesFactor, 0), defaultCandidateNodesFactor)
	return o
}

// dynamicPorts end below the ephemeral range, unless MinPort lies within it.
func (o Options) dynamicPorts() framework.PortSet {
	if o.MinPort > defaultMaxPort {
		return portSpan(o.MinPort, framework.MaxPort)
	}
	return portSpan(o.MinPort, defaultMaxPort)
}
