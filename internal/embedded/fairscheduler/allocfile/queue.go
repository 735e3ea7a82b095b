package allocfile

import (
	"strings"
	"unicode"
)

const preemptionTag = "allowPreemptionFrom"

var queueSettings = map[string]setting[*Queue]{
	"minResources":      (*parser).minimum,
	"maxResources":      func(p *parser, e *element, q *Queue) error { return readOptional(e, &q.Max, p.maximum(e)) },
	"maxChildResources": func(p *parser, e *element, q *Queue) error { return readOptional(e, &q.MaxChild, p.maximum(e)) },
	"weight":            func(_ *parser, e *element, q *Queue) error { return readOptional(e, &q.Weight, parseFloat) },
	"maxRunningApps":    func(_ *parser, e *element, q *Queue) error { return readOptional(e, &q.MaxApps, parseCount) },
	"maxAMShare":        func(p *parser, e *element, q *Queue) error { return readOptional(e, &q.MaxAMShare, p.amShare(e)) },
	"schedulingPolicy":  readPolicy,
	"schedulingMode":    readPolicy,
	"minSharePreemptionTimeout": func(_ *parser, e *element, q *Queue) error {
		return readOptional(e, &q.MinShareTimeout, parseSeconds)
	},
	"fairSharePreemptionTimeout": func(_ *parser, e *element, q *Queue) error {
		return readOptional(e, &q.FairShareTimeout, parseSeconds)
	},
	"fairSharePreemptionThreshold": func(p *parser, e *element, q *Queue) error {
		return readOptional(e, &q.FairShareThreshold, p.fraction(e))
	},
	"maxContainerAllocation":    (*parser).maxContainer,
	preemptionTag:               (*parser).allowPreemption,
	"aclSubmitApps":             func(p *parser, e *element, q *Queue) error { return p.acl(e, &q.Submit) },
	"aclAdministerApps":         func(p *parser, e *element, q *Queue) error { return p.acl(e, &q.Administer) },
	"aclSubmitReservations":     unsupported[*Queue],
	"aclListReservations":       unsupported[*Queue],
	"aclAdministerReservations": unsupported[*Queue],
	"reservation":               (*parser).reservation,
	"accessibleNodeLabels":      func(p *parser, e *element, q *Queue) error { q.Labels = splitList(p.extension(e)); return nil },
	"defaultNodeLabel":          func(p *parser, e *element, q *Queue) error { q.DefaultLabel = new(p.extension(e)); return nil },
}

func isQueue(e *element) bool { return e.tag == "queue" || e.tag == "pool" }

func (p *parser) topLevelQueues(elements []*element) error {
	for _, e := range elements {
		name := e.attributes["name"]
		if !strings.EqualFold(name, RootName) {
			if err := p.child(e, p.file.Root); err != nil {
				return err
			}
			continue
		}
		if len(elements) > 1 {
			return problemf(e.line, "queue %q has a sibling; put the other queues inside it", name)
		}
		if name != RootName {
			p.warnf(e.line, `queue %q is read as "root", but Hadoop ignores the settings in it`, name)
		}
		p.file.Root.Line = e.line
		return p.queue(e, p.file.Root)
	}
	return nil
}

// child declares a queue, or adds to an earlier declaration of the same name.
func (p *parser) child(e *element, parent *Queue) error {
	name := strings.TrimFunc(e.attributes["name"], unicode.IsSpace)
	full := parent.Name + "." + name
	switch {
	case name == "":
		return problemf(e.line, `<%s> needs a name="..." that is not blank`, e.tag)
	case strings.Contains(name, "."):
		return problemf(e.line, "queue name %q has a dot; nest one <queue> in another instead", clip(name))
	case len(full) > MaxNameBytes:
		return problemf(e.line, "queue name %q is longer than %d bytes", clip(full), MaxNameBytes)
	case len(p.queues) == maxQueues && p.queues[full] == nil:
		return problemf(e.line, "the file declares more than %d queues", maxQueues)
	}
	q := p.queues[full]
	if q != nil {
		p.warnf(e.line, "queue %s is also declared on line %d; the two are merged", full, q.Line)
	} else {
		q = &Queue{Name: full, Line: e.line}
		p.queues[full] = q
		parent.Children = append(parent.Children, q)
	}
	return p.queue(e, q)
}

func (p *parser) queue(queue *element, q *Queue) error {
	p.warnOfStrays(queue, "name", "type")
	kind := queue.attributes["type"]
	if kind != "" && kind != "parent" && kind != "leaf" {
		p.warnf(queue.line, `type=%q is ignored; only type="parent" means anything`, clip(kind))
	}
	isParent := kind == "parent"
	seen := map[string]*element{}
	for _, e := range queue.children {
		var err error
		if readSetting := queueSettings[e.tag]; readSetting != nil {
			tag := strings.Replace(e.tag, "schedulingMode", "schedulingPolicy", 1)
			if earlier := seen[tag]; earlier != nil && tag != preemptionTag {
				p.warnOfOverride(earlier, e)
			}
			seen[tag] = e
			p.warnOfExtras(e)
			err = readSetting(p, e, q)
		} else if isQueue(e) {
			isParent = true
			err = p.child(e, q)
		} else {
			p.warnOfTag(e, queue)
		}
		if err != nil {
			return err
		}
	}
	for _, tag := range []string{"reservation", "maxAMShare"} {
		if e := seen[tag]; e != nil && isParent {
			return problemf(e.line, "<%s> is allowed only in a leaf queue, and %s is a parent", tag, q.Name)
		}
	}
	q.IsParent = q.IsParent || isParent
	return nil
}

func readPolicy(_ *parser, e *element, q *Queue) error { return read(e, &q.Policy, parsePolicy) }

func (p *parser) minimum(e *element, q *Queue) error {
	err := read(e, &q.Min, func(text string) (Limit, error) { return p.limit(e, text, Limit{}) })
	if q.Min.isPercent {
		p.warnf(e.line, "<minResources> as a percentage counts as 0; give amounts")
		q.Min = Limit{}
	}
	return err
}

func (p *parser) maxContainer(e *element, q *Queue) error {
	err := readOptional(e, &q.MaxContainer, p.maximum(e))
	if q.MaxContainer.isPercent {
		p.warnf(e.line, "<maxContainerAllocation> as a percentage is ignored; give amounts")
		q.MaxContainer = nil
	}
	return err
}

// allowPreemption only ever protects: in Hadoop a later true does not undo a false.
func (p *parser) allowPreemption(e *element, q *Queue) error {
	text, err := e.value()
	if !p.boolean(e.line, "<allowPreemptionFrom>", trim(text)) {
		q.Protected = true
	} else if q.Protected {
		p.warnf(e.line, "<%s> is ignored: an earlier one has already protected %s", e.tag, q.Name)
	}
	return err
}

func (p *parser) boolean(line int, what, text string) bool {
	isTrue := strings.EqualFold(text, "true")
	if !isTrue && !strings.EqualFold(text, "false") {
		p.warnf(line, "%s %q is read as false; want true or false", what, clip(text))
	}
	return isTrue
}

func (p *parser) acl(e *element, target **ACL) error {
	text, err := e.value()
	*target = parseACL(text)
	if users, _, _ := strings.Cut(text, " "); len((*target).Groups) > 0 && strings.ContainsAny(users[max(0, len(users)-1):], ",\n\t") {
		p.warnf(e.line, "<%s> takes whatever follows its first space as groups: %q", e.tag, clip(strings.Join((*target).Groups, ",")))
	}
	return err
}

func (p *parser) reservation(e *element, q *Queue) error {
	p.warnf(e.line, "<reservation> makes %s a parent safe from preemption, as on Hadoop, but there is no advance booking", q.Name)
	q.IsParent = true
	q.Protected = true
	return nil
}

// extension reads a tag that Hadoop does not know, and so cannot refuse.
func (p *parser) extension(e *element) string {
	p.warnf(e.line, "<%s> works only in Heddle's embedded cluster; Hadoop ignores it", e.tag)
	return trim(string(e.first))
}
