package allocfile

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
)

// Parse reads the bytes of an allocation file, as they were saved. Its error is a Problem.
func Parse(data []byte) (*File, error) {
	if len(data) > MaxBytes {
		return nil, problemf(1+bytes.Count(data[:MaxBytes], []byte("\n")), "the file is larger than %d MiB", MaxBytes>>20)
	}
	doc := newDocument(data)
	root, err := doc.readTree()
	// A wrong encoding also causes syntax errors, so it is reported in their place.
	if err := cmp.Or(doc.checkCharacters(), err); err != nil {
		return nil, err
	}
	if root.tag != "allocations" {
		return nil, problemf(root.line, "the outermost element is <%s>; want <allocations>", clip(root.tag))
	}
	p := parser{file: Empty(), queues: map[string]*Queue{}}
	if err := p.allocations(root); err != nil {
		return nil, err
	}
	p.warnOfUnusableQueues(p.file.Root)
	slices.SortStableFunc(p.file.Warnings, func(a, b Problem) int { return a.Line - b.Line })
	if p.unshown > 0 {
		p.file.Warnings = append(p.file.Warnings, problemf(p.file.Warnings[maxWarnings-1].Line, "%d more warnings are not shown", p.unshown))
	}
	return p.file, nil
}

type parser struct {
	file    *File
	queues  map[string]*Queue
	unshown int
}

// A setting reads one tag's element into a target.
type setting[T any] func(p *parser, e *element, target T) error

var topSettings = map[string]setting[*File]{
	"queueMaxResourcesDefault": func(p *parser, e *element, f *File) error { return read(e, &f.Defaults.Max, p.maximum(e)) },
	"queueMaxAppsDefault":      func(_ *parser, e *element, f *File) error { return read(e, &f.Defaults.MaxApps, parseCount) },
	"userMaxAppsDefault":       func(_ *parser, e *element, f *File) error { return read(e, &f.Defaults.UserMaxApps, parseCount) },
	"queueMaxAMShareDefault":   func(p *parser, e *element, f *File) error { return read(e, &f.Defaults.MaxAMShare, p.amShare(e)) },
	"defaultMinSharePreemptionTimeout": func(_ *parser, e *element, f *File) error {
		return read(e, f.Root.MinShareTimeout, parseSeconds)
	},
	fairTimeoutTag:    readDefaultFairTimeout,
	oldFairTimeoutTag: readDefaultFairTimeout,
	"defaultFairSharePreemptionThreshold": func(p *parser, e *element, f *File) error {
		return read(e, f.Root.FairShareThreshold, p.fraction(e))
	},
	"reservation-agent":   unsupported[*File],
	"reservation-policy":  unsupported[*File],
	"reservation-planner": unsupported[*File],
	placementTag:          (*parser).placementPolicy,
}

const (
	fairTimeoutTag    = "defaultFairSharePreemptionTimeout"
	oldFairTimeoutTag = "fairSharePreemptionTimeout"
	placementTag      = "queuePlacementPolicy"
	defaultPolicyTag  = "defaultQueueSchedulingPolicy"
	defaultModeTag    = "defaultQueueSchedulingMode"
)

func readDefaultFairTimeout(_ *parser, e *element, f *File) error {
	return read(e, f.Root.FairShareTimeout, parseSeconds)
}

func unsupported[T any](p *parser, e *element, _ T) error {
	p.warnf(e.line, "<%s> is ignored: there is no advance booking", e.tag)
	_, err := e.value()
	return err
}

// allocations reads the queues last, so that root's own settings replace the
// top-level defaults wherever in the file those are.
func (p *parser) allocations(root *element) error {
	p.warnOfStrays(root)
	var queues, settings []*element
	var policy *element
	for _, e := range root.children {
		var err error
		switch {
		case isQueue(e):
			queues = append(queues, e)
		case e.tag == "user":
			err = p.user(e)
		case e.tag == defaultPolicyTag || e.tag == defaultModeTag:
			if policy != nil {
				p.warnOfOverride(policy, e)
			}
			policy = e
			p.warnOfExtras(e)
			err = read(e, &p.file.Defaults.Policy, parseDefaultPolicy)
		case topSettings[e.tag] != nil:
			settings = append(settings, e)
		default:
			p.warnOfTag(e, root)
		}
		if err != nil {
			return err
		}
	}
	if err := p.topLevelSettings(settings); err != nil {
		return err
	}
	return p.topLevelQueues(queues)
}

// topLevelSettings reads the settings, of which the last of each tag wins. Hadoop
// never parses an overridden one, but does refuse it if it is empty.
func (p *parser) topLevelSettings(settings []*element) error {
	winners := map[string]*element{}
	for _, e := range settings {
		winners[e.tag] = e
	}
	if newer := winners[fairTimeoutTag]; newer != nil {
		winners[oldFairTimeoutTag] = newer
	}
	for _, e := range settings {
		if e.tag != placementTag {
			p.warnOfExtras(e)
		}
		if winner := winners[e.tag]; winner != e {
			p.warnOfOverride(e, winner)
			if _, err := e.value(); err != nil && e.tag != placementTag {
				return err
			}
		} else if err := topSettings[e.tag](p, e, p.file); err != nil {
			return err
		}
	}
	return nil
}

func parseDefaultPolicy(text string) (Policy, error) {
	if strings.EqualFold(text, string(FIFO)) {
		return "", errors.New("fifo suits only leaf queues, so it cannot be the default; want fair or drf")
	}
	return parsePolicy(text)
}

func (p *parser) user(user *element) error {
	p.warnOfStrays(user, "name")
	name := user.attributes["name"]
	if name == "" {
		p.warnf(user.line, "<user> has no name, so it applies to nobody")
	}
	for _, e := range user.children {
		if e.tag != "maxRunningApps" {
			p.warnOfTag(e, user)
			continue
		}
		p.warnOfExtras(e)
		var limit int
		if err := read(e, &limit, parseCount); err != nil {
			return err
		}
		if _, repeated := p.file.UserMaxApps[name]; repeated {
			p.warnf(e.line, "<maxRunningApps> replaces an earlier limit of user %q", clip(name))
		}
		p.file.UserMaxApps[name] = limit
	}
	return nil
}

// value returns an element's text, untrimmed.
func (e *element) value() (string, error) {
	if e.first != nil {
		return string(e.first), nil
	}
	if strings.HasPrefix(e.tag, "acl") {
		return "", problemf(e.line, "<%s> is empty; a single space means nobody", e.tag)
	}
	return "", problemf(e.line, "<%s> is empty; give it a value or remove it", e.tag)
}

// read parses an element's trimmed text into target.
func read[T any](e *element, target *T, parse func(string) (T, error)) error {
	text, err := e.value()
	if err != nil {
		return err
	}
	*target, err = parse(trim(text))
	if err != nil {
		return problemf(e.line, "<%s> is %q: %v", e.tag, clip(trim(text)), err)
	}
	return nil
}

func readOptional[T any](e *element, target **T, parse func(string) (T, error)) error {
	*target = new(T)
	return read(e, *target, parse)
}

// maximum returns the parser for an upper limit.
func (p *parser) maximum(e *element) func(string) (Limit, error) {
	return func(text string) (Limit, error) {
		limit, err := p.limit(e, text, unlimited)
		if limit.omitsGPUs && (!limit.isPercent || e.tag != "maxContainerAllocation") {
			p.warnf(e.line, "<%s> %q allows no GPUs; to allow them, spell it memory-mb=..., vcores=...", e.tag, clip(text))
		}
		return limit, err
	}
}

// limit warns of an old-style amount that holds more than Hadoop reads, since
// "1,024 mb, 2 vcores" loads as 24 MB.
func (p *parser) limit(e *element, text string, unnamed Limit) (Limit, error) {
	limit, err := parseLimit(text, unnamed)
	if limit.omitsGPUs && !limit.isPercent && !plainOldStyle().MatchString(text) {
		p.warnf(e.line, "<%s> %q is read as %d mb, %d vcores; the rest is ignored", e.tag, clip(text), limit.values[memory], limit.values[vcores])
	}
	return limit, err
}
