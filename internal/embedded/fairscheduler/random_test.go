package fairscheduler

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// dice writes random allocation files.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// sometimes returns an element one time in n.
func (d dice) sometimes(n int, tag string, value any) string {
	if d.IntN(n) > 0 {
		return ""
	}
	return fmt.Sprintf("<%s>%v</%[1]s>", tag, value)
}

type treeStyle int

const (
	// anyTree uses every spelling, and policies that Hadoop may not accept.
	anyTree treeStyle = iota
	// fairTree and drfTree forbid no resource type. A drfTree has no zero weight
	// and no zero in a minimum, which Hadoop's comparator turns into NaN.
	fairTree
	drfTree
)

func (d dice) allocationFile(style treeStyle) []byte {
	policy := "fair"
	if style == drfTree || style == anyTree && d.IntN(3) > 0 {
		policy = "drf"
	}
	top := d.sometimes(1, "defaultQueueSchedulingPolicy", policy) +
		d.sometimes(8, "queueMaxResourcesDefault", d.maximum(style)) +
		d.sometimes(8, "userMaxAppsDefault", 1+d.IntN(4))
	return []byte("<allocations>\n" + top + "\n" + d.queues(style, 0) + "</allocations>\n")
}

func (d dice) queues(style treeStyle, depth int) string {
	var xml strings.Builder
	for _, name := range "abcde"[:1+d.IntN(5-depth)] {
		body := d.sometimes(3, "minResources", d.minimum(style)) +
			d.sometimes(3, "maxResources", d.maximum(style)) +
			d.sometimes(8, "maxRunningApps", d.IntN(4)) +
			d.sometimes(8, "allowPreemptionFrom", false)
		weights := []string{"2", "3", "0.5", "0.1", "40", "1.7f", "0"}
		if style == drfTree {
			weights = weights[:len(weights)-1]
		}
		body += d.sometimes(2, "weight", pick(d, weights...))
		if style == anyTree {
			body += d.sometimes(6, "schedulingPolicy", pick(d, "fair", "DRF", "fifo")) + d.sometimes(4, "maxChildResources", d.maximum(style))
		}
		if depth < 2 && d.IntN(3) == 0 {
			body += "\n" + d.queues(style, depth+1)
		} else if style != anyTree {
			body += d.sometimes(4, "schedulingPolicy", pick(d, "fair", "fifo"))
		}
		fmt.Fprintf(&xml, "%s<queue name=\"%c\">%s</queue>\n", strings.Repeat("  ", depth), name, body)
	}
	return xml.String()
}

func (d dice) minimum(style treeStyle) string {
	mb, cores, gpus := 1+d.IntN(30_000), 1+d.IntN(12), 1+d.IntN(3)
	full := fmt.Sprintf("memory-mb=%d, vcores=%d, yarn.io/gpu=%d", mb, cores, gpus)
	if style == drfTree {
		return full
	}
	return pick(d, full, fmt.Sprintf("%d mb, %d vcores", mb, cores), fmt.Sprintf("memory-mb=%d", mb), "10%")
}

// maximum always names vcores in the absolute new style: Hadoop would read none as 0.
func (d dice) maximum(style treeStyle) string {
	mb, cores, gpus := 1+d.IntN(100_000), 1+d.IntN(40), 1+d.IntN(8)
	choices := []string{
		fmt.Sprintf("memory-mb=%d, vcores=%d, yarn.io/gpu=%d", mb, cores, gpus),
		fmt.Sprintf("vcores=%d,memory-mb=%d", cores, mb),
		fmt.Sprintf("vcores=%d", cores),
		fmt.Sprintf("memory-mb=%d%%, vcores=%d.5%%", 10+d.IntN(110), 10+d.IntN(90)),
	}
	if style == anyTree {
		choices = append(choices, fmt.Sprintf("%d mb, %d vcores", mb, cores-1), fmt.Sprintf("%d%%", d.IntN(120)),
			fmt.Sprintf("%d%% cpu, %d%% memory", d.IntN(100), d.IntN(100)))
	}
	return pick(d, choices...)
}

// placementFile has queues named after users and groups, ACLs, and rules that
// are usually in a legal order.
func (d dice) placementFile() []byte {
	acl := func(n int) string {
		lists := []string{" ", " ", "alice", "bob,john ", " qa", "hadoop ops,r.d", "*", " *", "alice, bob"}
		return d.sometimes(n, "aclSubmitApps", pick(d, lists...)) + d.sometimes(n, "aclAdministerApps", pick(d, lists...))
	}
	xml := `<allocations><queue name="root">` + acl(pick(d, 1, 2)) + "\n"
	for _, name := range []string{"default", "dev", "ops", "qa", "alice", "r_dot_d"} {
		inside := pick(d, ">", ">", ` type="parent">`, `><queue name="alice"/><queue name="bob">`+acl(2)+`</queue><queue name="qa"/>`)
		if d.IntN(3) > 0 {
			xml += fmt.Sprintf("<queue name=%q%s%s</queue>\n", name, inside, acl(2))
		}
	}
	xml += "</queue>\n"
	if d.IntN(5) > 0 {
		xml += "<queuePlacementPolicy>\n" + d.rules() + "</queuePlacementPolicy>"
	}
	return []byte(xml + "</allocations>")
}

func (d dice) rules() (xml string) {
	if d.IntN(15) == 0 {
		return ""
	}
	for range d.IntN(4) {
		create := pick(d, "true", "false")
		xml += pick(d,
			`<rule name="specified" create="`+create+`"/>`,
			`<rule name="user" create="false"/>`,
			`<rule name="primaryGroup" create="false"/>`,
			`<rule name="secondaryGroupExistingQueue" create="`+create+`"/>`,
			`<rule name="default" create="false" queue="qa"/>`,
			`<rule name="nestedUserQueue" create="`+create+`"><rule name="primaryGroup" create="false"/></rule>`,
			`<rule name="nestedUserQueue"><rule name="secondaryGroupExistingQueue"/></rule>`,
			`<rule name="nestedUserQueue"><rule name="specified" create="`+create+`"/></rule>`,
			`<rule name="secondaryGroupExistingQueue"><rule name="primaryGroup"/></rule>`,
		) + "\n"
	}
	return xml + pick(d, `<rule name="reject"/>`, `<rule name="default"/>`, `<rule name="default" queue="dev.misc"/>`,
		`<rule name="default" queue="`+pick(d, ".qa", "qa.", " qa")+`"/>`,
		`<rule name="user"/>`, `<rule name="primaryGroup"/>`, `<rule name="nestedUserQueue"><rule name="primaryGroup"/></rule>`,
		`<rule name="primaryGroup"><rule name="user"/></rule>`, `<rule name="user" create="false"/>`) + "\n"
}
