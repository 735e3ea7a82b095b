package allocfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// The tags allowed in each place. They are set in init because the settings'
// readers refer back to them.
var topTags, queueTags []string

func init() {
	topTags = slices.AppendSeq([]string{"queue", "user", defaultPolicyTag, defaultModeTag}, maps.Keys(topSettings))
	queueTags = slices.AppendSeq([]string{"queue"}, maps.Keys(queueSettings))
}

// successors maps the tags of Hadoop 1 and Spark, which are ignored, to today's.
var successors = map[string]string{
	"minMaps": "minResources", "minReduces": "minResources", "minShare": "minResources",
	"maxMaps": "maxResources", "maxReduces": "maxResources",
	"maxRunningJobs": "maxRunningApps", "userMaxJobsDefault": "userMaxAppsDefault",
	"poolMaxJobsDefault": "queueMaxAppsDefault", "defaultPoolSchedulingMode": defaultPolicyTag,
	"defaultSchedulingMode": defaultPolicyTag,
}

func (p *parser) warnf(line int, format string, args ...any) {
	if len(p.file.Warnings) == maxWarnings {
		p.unshown++
		return
	}
	p.file.Warnings = append(p.file.Warnings, problemf(line, format, args...))
}

func (p *parser) warnOfOverride(ignored, winner *element) {
	p.warnf(ignored.line, "<%s> is ignored: <%s> on line %d overrides it", ignored.tag, winner.tag, winner.line)
}

func (p *parser) warnOfTag(e, parent *element) {
	p.warnf(e.line, "<%s> is ignored inside <%s>%s", clip(e.tag), parent.tag, adviceOn(e.tag))
}

func adviceOn(tag string) string {
	switch {
	case slices.Contains(queueTags, tag):
		return "; it belongs in a <queue>"
	case slices.Contains(topTags, tag):
		return "; it belongs directly in <allocations>"
	case successors[tag] != "":
		return "; use <" + successors[tag] + ">"
	}
	for _, known := range slices.Concat(topTags, queueTags) {
		if strings.EqualFold(tag, known) {
			return "; did you mean <" + known + ">?"
		}
	}
	return ""
}

// warnOfStrays reports the text and unknown attributes of an element that
// should hold only other elements.
func (p *parser) warnOfStrays(e *element, known ...string) {
	if e.stray != "" {
		p.warnf(e.strayLine, "text %q inside <%s> is ignored", clip(e.stray), e.tag)
	}
	p.warnOfAttributes(e, known...)
}

// warnOfExtras reports the elements and attributes of one that should hold only
// a value.
func (p *parser) warnOfExtras(e *element) {
	for _, child := range e.children {
		p.warnOfTag(child, e)
	}
	p.warnOfAttributes(e)
}

func (p *parser) warnOfAttributes(e *element, known ...string) {
	for _, name := range slices.Sorted(maps.Keys(e.attributes)) {
		if !slices.Contains(known, name) && !strings.HasPrefix(name, "xmlns") && !strings.HasPrefix(name, "xsi:") {
			p.warnf(e.line, "attribute %s of <%s> is ignored", clip(name), e.tag)
		}
	}
}

// warnOfUnusableQueues reports the queues that load but cannot work as written.
func (p *parser) warnOfUnusableQueues(q *Queue) {
	if q.Max != nil && !q.Max.isPercent {
		least, most := q.Min.Of(yarn.Resource{}), q.Max.Of(yarn.Resource{})
		switch {
		case least.MemoryMB > most.MemoryMB || least.VCores > most.VCores || least.GPUs > most.GPUs:
			p.warnf(q.Line, "queue %s has a minimum above its maximum, which is raised to match", q.Name)
		case most.MemoryMB == 0 || most.VCores == 0:
			p.warnf(q.Line, "queue %s has a maximum of 0 MB or 0 vcores, so it refuses every ordinary container", q.Name)
		}
	}
	if q.MaxChild != nil && !q.IsParent {
		p.warnf(q.Line, `<maxChildResources> is ignored in %s, which is a leaf; add type="parent"`, q.Name)
	}
	policy := cmp.Or(q.Policy, p.file.Defaults.Policy)
	for _, child := range q.Children {
		if err := policy.CheckChild(cmp.Or(child.Policy, p.file.Defaults.Policy), child.IsParent); err != nil {
			p.warnf(child.Line, "queue %s is not created: %v", child.Name, err)
			continue
		}
		p.warnOfUnusableQueues(child)
	}
}
