package allocfile

import (
	"strings"
	"testing"
)

func TestWarnings(t *testing.T) {
	for _, c := range []struct{ xml, want string }{
		{inQueue("\n<minMaps>1</minMaps>"), "<minMaps> is ignored inside <queue>; use <minResources>"},
		{inQueue("\n<Weight>1</Weight>"), "did you mean <weight>?"},
		{inQueue("\n<userMaxAppsDefault>1</userMaxAppsDefault>"), "it belongs directly in <allocations>"},
		{atTop("\n<weight>1</weight>"), "it belongs in a <queue>"},
		{inQueue("\nnote\n"), `text "note" inside <queue> is ignored`},
		{atTop("\n<queue name='a' weight='2'/>"), "attribute weight of <queue> is ignored"},
		{atTop("\n<queue name='a' type='Parent'/>"), `type="Parent" is ignored`},
		{atTop("<queue name='a'/>\n<queue name='a'/>"), "also declared on line 1"},
		{inQueue("\n<weight>1</weight>\n<weight>2</weight>"), "<weight> on line 3 overrides it"},
		{inQueue("\n<weight>1<unit/></weight>"), "<unit> is ignored inside <weight>"},
		{atTop("\n<userMaxAppsDefault per='day'>1</userMaxAppsDefault>"), "attribute per of <userMaxAppsDefault>"},
		{
			atTop("\n<defaultQueueSchedulingMode>drf</defaultQueueSchedulingMode><defaultQueueSchedulingPolicy>fair</defaultQueueSchedulingPolicy>"),
			"<defaultQueueSchedulingMode> is ignored",
		},
		{inQueue("\n<maxResources>1 mb, 1 vcores</maxResources>"), "allows no GPUs"},
		{inQueue("\n<maxResources>5% memory, 5% cpu</maxResources>"), "allows no GPUs"},
		{atTop("\n<queueMaxResourcesDefault>1 mb, 1 vcores</queueMaxResourcesDefault>"), "allows no GPUs"},
		{inQueue("\n<minResources>1,024 mb, 2 vcores</minResources>"), "is read as 24 mb, 2 vcores"},
		{inQueue("\n<minResources>1 mb, 2 vcores and a GPU</minResources>"), "the rest is ignored"},
		{inQueue("\n<minResources>1 mb, 0.5 vcores</minResources>"), "is read as 1 mb, 0 vcores"},
		{inQueue("\n<minResources>5%</minResources>"), "counts as 0"},
		{inQueue("\n<maxContainerAllocation>5%</maxContainerAllocation>"), "as a percentage is ignored"},
		{inQueue("\n<maxAMShare>50</maxAMShare>"), `"50" is read as 1`},
		{inQueue("\n<fairSharePreemptionThreshold>-1</fairSharePreemptionThreshold>"), `"-1" is read as 0`},
		{inQueue("\n<allowPreemptionFrom>yes</allowPreemptionFrom>"), `"yes" is read as false`},
		{inQueue("<allowPreemptionFrom>false</allowPreemptionFrom>\n<allowPreemptionFrom>true</allowPreemptionFrom>"), "already protected root.a"},
		{inQueue("\n<aclSubmitApps>ann, bob</aclSubmitApps>"), `as groups: "bob"`},
		{inQueue("\n<aclListReservations>a</aclListReservations>"), "there is no advance booking"},
		{inQueue("\n<defaultNodeLabel>a</defaultNodeLabel>"), "Hadoop ignores it"},
		{inQueue("\n<queue name='b'><schedulingPolicy>drf</schedulingPolicy></queue>"), "queue root.a.b is not created"},
		{inQueue("\n<queue name='b'><maxResources>vcores=0</maxResources></queue>"), "refuses every ordinary container"},
		{inQueue("\n<queue name='b'><minResources>vcores=2</minResources><maxResources>vcores=1</maxResources></queue>"), "minimum above its maximum"},
		{inQueue("\n<queue name='b'><maxChildResources>vcores=1</maxChildResources></queue>"), "which is a leaf"},
		{inRules("\n<rule name='default' queue='.a'/>"), "the rule gives root.default"},
		{inRules("\n<rule name='user' queue='a'/>"), "attribute queue of <rule> is ignored"},
	} {
		t.Run(c.want, func(t *testing.T) {
			got := mustParse(t, c.xml).Warnings
			if len(got) != 1 || got[0].Line != 2 || !strings.Contains(got[0].Message, c.want) {
				t.Errorf("got %q, want only this, on line 2: %s", got, c.want)
			}
		})
	}
}

func TestWarningsAreCapped(t *testing.T) {
	got := mustParse(t, atTop(strings.Repeat("<x/>", maxWarnings+7))).Warnings
	same(t, got[maxWarnings:], []Problem{{Line: 1, Message: "7 more warnings are not shown"}})
}
