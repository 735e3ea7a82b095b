package allocfile

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/heddle/heddle/test/support/hadooppeer"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func mustParse(t *testing.T, xml string) *File {
	t.Helper()
	return must.Get(Parse([]byte(xml)))(t)
}

func atTop(xml string) string { return "<allocations>" + xml + "</allocations>" }

func inQueue(xml string) string { return atTop(`<queue name="a">` + xml + "</queue>") }

func inRules(xml string) string {
	return atTop("<queuePlacementPolicy>" + xml + "</queuePlacementPolicy>")
}

// same compares all but the lines on which queues are declared.
func same[T any](t *testing.T, got, want T) {
	t.Helper()
	must.Equal(t, "what was read", got, want, cmp.AllowUnexported(Limit{}), cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Queue{}, "Line"))
}

func TestVerdictsAreHadoops(t *testing.T) {
	for _, verdict := range must.Get(hadooppeer.Verdicts())(t) {
		_, err := Parse(verdict.File)
		must.Equal(t, fmt.Sprintf("whether %q loads (%v)", verdict.File, err), err == nil, verdict.Loads)
	}
}

func TestQueueSettings(t *testing.T) {
	for xml, want := range map[string]Queue{
		"":                                         {},
		"<weight> 2.5f </weight>":                  {Weight: new(float32(2.5))},
		"<weight>2</weight><weight>3</weight>":     {Weight: new(float32(3))},
		"<Weight>2</Weight><minMaps>5</minMaps>":   {},
		"<maxRunningApps>7</maxRunningApps>":       {MaxApps: new(7)},
		"<maxAMShare>1.5</maxAMShare>":             {MaxAMShare: new(float32(1))},
		"<maxAMShare>-1.0f</maxAMShare>":           {MaxAMShare: new(float32(-1))},
		"<schedulingPolicy>Drf</schedulingPolicy>": {Policy: DRF},
		"<schedulingMode>FIFO</schedulingMode>":    {Policy: FIFO},
		"<schedulingPolicy>" + policyPackage + "FairSharePolicy</schedulingPolicy>": {Policy: Fair},
		"<minSharePreemptionTimeout>5</minSharePreemptionTimeout>":                  {MinShareTimeout: new(5 * time.Second)},
		"<fairSharePreemptionTimeout>99999999999</fairSharePreemptionTimeout>":      {FairShareTimeout: new(Never)},
		"<fairSharePreemptionThreshold>7</fairSharePreemptionThreshold>":            {FairShareThreshold: new(float32(1))},
		"<fairSharePreemptionThreshold>-1</fairSharePreemptionThreshold>":           {FairShareThreshold: new(float32(0))},
		"<allowPreemptionFrom>TRUE</allowPreemptionFrom>":                           {},
		"<allowPreemptionFrom>yes</allowPreemptionFrom>":                            {Protected: true},
		"<minResources>50%</minResources>":                                          {},
		"<maxContainerAllocation>50%</maxContainerAllocation>":                      {},
		"<aclSubmitApps>a,b c,d</aclSubmitApps>":                                    {Submit: &ACL{Users: []string{"a", "b"}, Groups: []string{"c", "d"}}},
		"<aclSubmitApps> c</aclSubmitApps>":                                         {Submit: &ACL{Groups: []string{"c"}}},
		"<aclSubmitApps> </aclSubmitApps>":                                          {Submit: &ACL{}},
		"<aclAdministerApps>a *</aclAdministerApps>":                                {Administer: &ACL{Everybody: true}},
		"<accessibleNodeLabels>x, y</accessibleNodeLabels>":                         {Labels: []string{"x", "y"}},
		"<defaultNodeLabel> x </defaultNodeLabel>":                                  {DefaultLabel: new("x")},
		`<pool name=" b "/>`:                                                        {IsParent: true, Children: []*Queue{{Name: "root.a.b"}}},
	} {
		t.Run(xml, func(t *testing.T) {
			want.Name = "root.a"
			same(t, *mustParse(t, inQueue(xml)).Root.Children[0], want)
		})
	}
}

func TestTopLevelSettings(t *testing.T) {
	same(t, mustParse(t, "<allocations/>"), Empty())

	file := mustParse(t, atTop(`
		<queue name="root"><minSharePreemptionTimeout>1</minSharePreemptionTimeout></queue>
		<defaultMinSharePreemptionTimeout>2</defaultMinSharePreemptionTimeout>
		<defaultFairSharePreemptionTimeout>3</defaultFairSharePreemptionTimeout>
		<fairSharePreemptionTimeout>4</fairSharePreemptionTimeout>
		<defaultFairSharePreemptionThreshold>0.25</defaultFairSharePreemptionThreshold>
		<queueMaxResourcesDefault>memory-mb=5, vcores=6, yarn.io/gpu=7</queueMaxResourcesDefault>
		<queueMaxAppsDefault>8</queueMaxAppsDefault>
		<userMaxAppsDefault>9</userMaxAppsDefault>
		<queueMaxAMShareDefault>0.75</queueMaxAMShareDefault>
		<defaultQueueSchedulingMode>drf</defaultQueueSchedulingMode>
		<user name="bob"><maxRunningApps>10</maxRunningApps></user>`))
	same(t, file.Defaults, Defaults{Max: Limit{values: [...]int64{5, 6, 7}}, MaxApps: 8, UserMaxApps: 9, MaxAMShare: 0.75, Policy: DRF})
	same(t, file.UserMaxApps, map[string]int{"bob": 10})
	same(t, []any{*file.Root.MinShareTimeout, *file.Root.FairShareTimeout, *file.Root.FairShareThreshold},
		[]any{time.Second, 3 * time.Second, float32(0.25)})

	old := mustParse(t, atTop("<fairSharePreemptionTimeout>4</fairSharePreemptionTimeout>"))
	same(t, *old.Root.FairShareTimeout, 4*time.Second)
}

func TestResourceSpellings(t *testing.T) {
	const all = math.MaxInt64
	cluster := yarn.Resource{MemoryMB: 10_000, VCores: 100, GPUs: 8}
	for _, c := range []struct {
		text         string
		asMin, asMax [typeCount]int64
	}{
		{"1024 mb, 2 vcores", [...]int64{1024, 2, 0}, [...]int64{1024, 2, 0}},
		{"2VCORES 1024MB", [...]int64{1024, 2, 0}, [...]int64{1024, 2, 0}},
		{"1024.9 mb,2.9vcores", [...]int64{1024, 2, 0}, [...]int64{1024, 2, 0}},
		{"50%", [typeCount]int64{}, [...]int64{5000, 50, 4}},
		{"29%", [typeCount]int64{}, [...]int64{2900, 28, 2}},
		{"150%", [typeCount]int64{}, [...]int64{15_000, 150, 12}},
		{"25% cpu, 50% memory", [typeCount]int64{}, [...]int64{5000, 25, 0}},
		{"memory-mb=1024, vcores=2, yarn.io/gpu=1", [...]int64{1024, 2, 1}, [...]int64{1024, 2, 1}},
		{"vcores=2", [...]int64{0, 2, 0}, [...]int64{all, 2, all}},
		// Hadoop overflows here, and allows no vcores.
		{"memory-mb=4096", [...]int64{4096, 0, 0}, [...]int64{4096, all, all}},
		{"memory-mb=50%, vcores=25.5%", [typeCount]int64{}, [...]int64{5000, 25, 8}},
	} {
		t.Run(c.text, func(t *testing.T) {
			q := mustParse(t, inQueue(fmt.Sprintf("<minResources>%s</minResources><maxResources>%[1]s</maxResources>", c.text))).Root.Children[0]
			least, most := q.Min.Of(cluster), q.Max.Of(cluster)
			same(t, [...]int64{least.MemoryMB, least.VCores, least.GPUs}, c.asMin)
			same(t, [...]int64{most.MemoryMB, most.VCores, most.GPUs}, c.asMax)
		})
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for _, c := range []struct{ xml, want string }{
		{inQueue("\n\n<weight>heavy</weight>"), `line 3: <weight> is "heavy": want a number`},
		{inQueue("\r\n\r\n<weight/>"), "line 3: <weight> is empty"},
		{inQueue("\r<aclSubmitApps/>"), "line 2: <aclSubmitApps> is empty; a single space means nobody"},
		{inQueue("\n<maxResources>1 gb, 1 vcores</maxResources>"), `line 2: <maxResources> is "1 gb, 1 vcores": no amount in mb`},
		{inQueue("\n<maxResources>gpu=1</maxResources>"), `line 2: <maxResources> is "gpu=1": unknown resource "gpu"; want memory-mb, vcores, yarn.io/gpu`},
		{inQueue("\n<maxAMShare>1</maxAMShare>\n<queue name='b'/>"), "line 2: <maxAMShare> is allowed only in a leaf queue"},
		{inQueue("\n<queue name='b'>\n</pool>"), "line 3: bad XML: </pool> where <queue> of line 2 is still open"},
		{inQueue("\n<queue name='b.c'/>"), `line 2: queue name "b.c" has a dot`},
		{inQueue("\n<!-- caf\xe9 -->"), "line 2: the text is not UTF-8"},
		{"<\x00a\x00/\x00>\x00", "line 1: the text is not UTF-8"},
		{inRules("<rule name='user'/>\n<rule name='reject'/>"), "line 2: this rule is never reached"},
		{inRules("\n<rule name='specified'/>"), "line 2: the last rule can leave an application without a queue"},
		{inRules("\n<rule name='group'/>"), `line 2: unknown rule "group"; want one of specified,`},
	} {
		t.Run(c.want, func(t *testing.T) { refuses(t, c.xml, c.want) })
	}
}

func refuses(t *testing.T, xml, want string) {
	t.Helper()
	_, err := Parse([]byte(xml))
	if _, ok := errors.AsType[Problem](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a Problem with %q", err, want)
	}
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		limit int
		file  func(n int) string
		want  string
	}{
		{MaxBytes, func(n int) string { return atTop("") + strings.Repeat(" ", n-len(atTop(""))) }, "larger than 4 MiB"},
		{MaxDepth, func(n int) string {
			return atTop(strings.Repeat(`<queue name="a">`, n-1) + strings.Repeat("</queue>", n-1))
		}, "nested more than 64 deep"},
		{MaxNameBytes, func(n int) string { return atTop(`<queue name="` + strings.Repeat("a", n-len("root.")) + `"/>`) }, "longer than 1024 bytes"},
		{maxQueues, func(n int) string {
			var xml []byte
			for i := range n {
				xml = fmt.Appendf(xml, `<pool name="%d"/>`, i)
			}
			return atTop(string(xml))
		}, "more than 20000 queues"},
	} {
		t.Run(c.want, func(t *testing.T) {
			mustParse(t, c.file(c.limit))
			refuses(t, c.file(c.limit+1), c.want)
		})
	}
}

func TestOnlyXMLsOwnEntitiesAreExpanded(t *testing.T) {
	same(t, mustParse(t, atTop(`<queue name="R&amp;&#68;"/>`)).Root.Children[0].Name, "root.R&D")
	refuses(t, atTop("&x;"), "invalid character entity &x;")
	for _, entity := range []string{`"xx"><!ENTITY y "&x;&x;"`, `SYSTEM "parse_test.go"`} {
		refuses(t, "\n<!DOCTYPE allocations [<!ENTITY x "+entity+">]>"+atTop("&x;"), "line 2: a DOCTYPE")
	}
}

func FuzzParse(f *testing.F) {
	for _, verdict := range must.Get(hadooppeer.Verdicts())(f) {
		f.Add(verdict.File)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			if problem, ok := errors.AsType[Problem](err); !ok || problem.Line < 1 || problem.Line > len(data)+1 {
				t.Fatalf("%v is not a Problem on one of the file's lines", err)
			}
			return
		}
		checkTree(t, file.Root)
		if n := len(file.Rules); n > 0 && !file.Rules[n-1].terminal() {
			t.Errorf("the last rule, %+v, can pass", file.Rules[n-1])
		}
	})
}

func checkTree(t *testing.T, q *Queue) {
	for _, limit := range []*Limit{&q.Min, q.Max, q.MaxChild, q.MaxContainer} {
		if limit == nil {
			continue
		}
		if r := limit.Of(yarn.Resource{MemoryMB: 1 << 40, VCores: 3}); min(r.MemoryMB, r.VCores, r.GPUs) < 0 {
			t.Errorf("%s has the limit %v", q.Name, r)
		}
	}
	seen := map[string]bool{}
	for _, child := range q.Children {
		name, ok := strings.CutPrefix(child.Name, q.Name+".")
		if !ok || name == "" || strings.Contains(name, ".") || seen[name] || !q.IsParent {
			t.Errorf("%q cannot have the child %q", q.Name, child.Name)
		}
		seen[name] = true
		checkTree(t, child)
	}
}
