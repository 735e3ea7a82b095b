package framework

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, may override it
	os.Exit(m.Run())
}

// where is the naive twin of a set: the numbers below limit that pass a test.
func where(limit int, in func(int) bool) []int {
	var members []int
	for i := range limit {
		if in(i) {
			members = append(members, i)
		}
	}
	return members
}

func TestGPUSetAgainstLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		indexes := rapid.SliceOf(rapid.IntRange(0, MaxGPUs-1))
		as, bs, n := indexes.Draw(t, "a"), indexes.Draw(t, "b"), rapid.IntRange(0, MaxGPUs).Draw(t, "n")
		a, b := GPUsOf(as...), GPUsOf(bs...)
		inA := where(MaxGPUs, func(i int) bool { return slices.Contains(as, i) })
		onlyA := where(MaxGPUs, func(i int) bool { return slices.Contains(as, i) && !slices.Contains(bs, i) })
		either := where(MaxGPUs, func(i int) bool { return slices.Contains(as, i) || slices.Contains(bs, i) })
		var decoded GPUSet
		text, _ := json.Marshal(a)
		for name, holds := range map[string]bool{
			"Without":   slices.Equal(a.Without(b).Indexes(), onlyA),
			"Union":     slices.Equal(a.Union(b).Indexes(), either),
			"Contains":  b.Contains(a) == (len(onlyA) == 0),
			"Overlaps":  a.Overlaps(b) == (len(onlyA) < len(inA)),
			"Lowest":    slices.Equal(a.Lowest(n).Indexes(), inA[:min(n, len(inA))]),
			"FirstGPUs": slices.Equal(FirstGPUs(n).Indexes(), where(n, func(int) bool { return true })),
			"JSON":      json.Unmarshal(text, &decoded) == nil && decoded == a,
		} {
			must.Equal(t, name+" is right", holds, true)
		}
	})
}

const fewPorts = 60

var portRanges = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) PortRange {
	begin := rapid.IntRange(1, fewPorts-10).Draw(t, "begin")
	return PortRange{begin, begin + rapid.IntRange(-1, 8).Draw(t, "more")}
}), 0, 8)

func covers(ranges []PortRange, port int) bool {
	return slices.ContainsFunc(ranges, func(r PortRange) bool { return r.Begin <= port && port <= r.End })
}

func TestPortSetAgainstLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		as, bs := portRanges.Draw(t, "a"), portRanges.Draw(t, "b")
		a, b := PortsIn(as...), PortsIn(bs...)
		is := func(set PortSet, rule func(inA, inB bool) bool) bool {
			want := where(fewPorts, func(port int) bool { return rule(covers(as, port), covers(bs, port)) })
			return slices.Equal(set.Ports(), want) && slices.Equal(where(fewPorts, set.Has), want) && set.Len() == len(want) && set.Equal(PortsOf(want...))
		}
		var decoded PortSet
		for name, holds := range map[string]bool{
			"Union":     is(a.Union(b), func(a, b bool) bool { return a || b }),
			"Without":   is(a.Without(b), func(a, b bool) bool { return a && !b }),
			"Intersect": is(a.Intersect(b), func(a, b bool) bool { return a && b }),
			"Overlaps":  a.Overlaps(b) == !a.Intersect(b).IsZero(),
			"text":      decoded.UnmarshalText([]byte(a.String())) == nil && decoded.Equal(a),
		} {
			must.Equal(t, name+" is right", holds, true)
		}
	})
}

func TestAssignPutsFixedLabelsFirst(t *testing.T) {
	defs := PortDefinitions{{"z", 0, 2}, {"web", 80, 2}, {"a", 0, 1}}
	must.Equal(t, "the ports", defs.Assign(PortsOf(70, 80, 81, 4000, 4002)).String(), "web:80,81;z:70,4000;a:4002;")
}

func TestAssignDealsEachDynamicPortOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var defs PortDefinitions
		for i, start := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 3, 5, 20}), 0, 6).Draw(t, "starts") {
			defs = append(defs, PortDefinition{fmt.Sprint(i), start, rapid.IntRange(1, 4).Draw(t, "count")})
		}
		dynamic := PortsIn(PortRange{1, fewPorts}).Without(defs.Fixed()).Ports()[:defs.DynamicCount()]
		groups := defs.Assign(defs.Fixed().Union(PortsOf(dynamic...)))
		var dealt []int
		for _, def := range defs {
			ports := groups[slices.IndexFunc(groups, func(group PortGroup) bool { return group.Label == def.Label })].Ports
			if len(ports) != def.Count || def.Start > 0 && ports[0] != def.Start {
				t.Fatalf("%+v got %v", def, ports)
			}
			if def.Start == 0 {
				dealt = append(dealt, ports...)
			}
		}
		must.Match(t, "the ports dealt", dealt, dynamic)
	})
}

func FuzzPortSetText(f *testing.F) {
	f.Add("80, 8000-8003,,1-65535")
	f.Fuzz(func(t *testing.T, text string) {
		var set, again PortSet
		if set.UnmarshalText([]byte(text)) == nil && (again.UnmarshalText([]byte(set.String())) != nil || !again.Equal(set) || set.Len() > MaxPort) {
			t.Errorf("%q was read as %v", text, set)
		}
	})
}
