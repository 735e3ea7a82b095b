package fairscheduler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

var maryAnn = User{Name: "mary.ann", Groups: []string{"staff", "games", "ops", "dev"}}

func TestPlacementRules(t *testing.T) {
	const (
		queues = `<queue name="dev"/><queue name="ops"/><queue name="people" type="parent"/>`
		reject = `<rule name="reject"/>`
	)
	for _, c := range []struct{ rules, requested, want string }{
		{"", "", "root.mary_dot_ann"},
		{"", "new.er", "root.new.er"},
		{"", "root.default", "root.default"},
		{"", "people", "is a parent"},
		{"", "dev.sub", "dev is a leaf"},
		{"", "dev.", "has a part that is empty"},
		{"", " dev", "starts or ends with a space"},
		{"", strings.Repeat("a.", 64) + "a", "is too long"},
		{`<rule name="specified" create="false"/>` + reject, "dev", "root.dev"},
		{`<rule name="specified" create="false"/>` + reject, "new", "placement rules reject"},
		{`<rule name="specified"/>` + reject, "default", "placement rules reject"},
		{`<rule name="user"/>`, "dev", "root.mary_dot_ann"},
		{`<rule name="user" create="false"/><rule name="primaryGroup"/>`, "", "root.staff"},
		{`<rule name="secondaryGroupExistingQueue"/>` + reject, "", "root.ops"},
		{`<rule name="nestedUserQueue"><rule name="default" queue="people"/></rule>`, "", "root.people.mary_dot_ann"},
		{`<rule name="nestedUserQueue"><rule name="specified"/></rule><rule name="default"/>`, "dev", "root.default"},
		{`<rule name="default" create="false"/>` + reject, "", "placement rules reject"},
		{`<rule name="default" queue="dev"/>`, "ops", "root.dev"},
	} {
		t.Run(c.rules+c.requested, func(t *testing.T) {
			if c.rules != "" {
				c.rules = "<queuePlacementPolicy>" + c.rules + "</queuePlacementPolicy>"
			}
			s := newCluster(t, DefaultConfig(), queues+c.rules)
			queue, err := s.AddApp(App{ID: "a", User: maryAnn, Queue: c.requested}, epoch)
			if err != nil && !strings.HasPrefix(c.want, "root.") {
				must.Contain(t, fmt.Sprint(err), c.want)
				return
			}
			must.Match(t, "queue", queue, c.want)
		})
	}
}

func TestWithNoFileEachUserHasADRFQueue(t *testing.T) {
	s := &cluster{Scheduler: New(DefaultConfig(), nil, epoch), t: t}
	must.Match(t, "queues", s.queueNames(), []string{"root"})
	s.submit("a", "", 0, small)
	must.Match(t, "policies", []string{s.queue("root").Policy, s.queue("alice").Policy}, []string{"DRF", "DRF"})
}

func TestACLs(t *testing.T) {
	s := newCluster(t, DefaultConfig(), `<queue name="root">
		<aclSubmitApps> </aclSubmitApps><aclAdministerApps>boss</aclAdministerApps>
		<queue name="a"><aclAdministerApps> ops</aclAdministerApps><queue name="below"/></queue>
		<queue name="b"><aclSubmitApps>bob,mary.ann</aclSubmitApps></queue>
		<queue name="c"/></queue>`)
	must.Match(t, "access", s.Access(maryAnn), []QueueAccess{
		{"root", false, false}, {"root.a", true, true}, {"root.a.below", true, true}, {"root.b", true, false}, {"root.c", false, false},
	})
	must.Match(t, "who administers c", []bool{s.MayAdminister(User{Name: "boss"}, "c"), s.MayAdminister(maryAnn, "c")}, []bool{true, false})
	for queue, denied := range map[string]bool{"c": true, "new": true, "a.new": false} {
		_, err := s.AddApp(App{ID: queue, User: maryAnn, Queue: queue}, epoch)
		must.Match(t, "denial in "+queue, strings.HasPrefix(fmt.Sprint(err), "access denied"), denied)
	}
}

func TestRunningApplicationLimits(t *testing.T) {
	const parent = `<queue name="p" type="parent">%s</queue>`
	for why, xml := range map[string]string{
		"queue root.p is at its maxRunningApps: 1 running, 1 allowed": fmt.Sprintf(parent, "<maxRunningApps>1</maxRunningApps>"),
		"queue root.p is at":   "<queueMaxAppsDefault>1</queueMaxAppsDefault>",
		"user alice is at":     "<userMaxAppsDefault>1</userMaxAppsDefault>",
		"1 running, 1 allowed": `<userMaxAppsDefault>9</userMaxAppsDefault><user name="alice"><maxRunningApps>1</maxRunningApps></user>`,
	} {
		s := newCluster(t, DefaultConfig(), xml, eightSmall)
		for _, id := range []string{"z", "y", "x"} {
			s.submit(id, "p."+id, 1, small)
		}
		must.Match(t, "grants", owners(s.OfferAll()), []string{"z"})
		must.Contain(t, s.Why("y"), why)
		s.RemoveApp("z")
		must.Match(t, "grants after the first ends", owners(s.OfferAll()), []string{"y"})
		s.Reload(nil)
		must.Match(t, "grants after the limit is lifted", owners(s.OfferAll()), []string{"x"})
	}
}
