package allocfile

import (
	"slices"
	"strings"
)

// RuleKind says where a placement rule sends an application.
type RuleKind string

// The kinds of rule. A nestedUserQueue is read as a ByUser with a Parent.
const (
	Specified        RuleKind = "specified"
	ByUser           RuleKind = "user"
	ByPrimaryGroup   RuleKind = "primaryGroup"
	BySecondaryGroup RuleKind = "secondaryGroupExistingQueue"
	ToDefault        RuleKind = "default"
	Reject           RuleKind = "reject"
)

const nestedUser = "nestedUserQueue"

// DefaultQueue is where the default rule points unless it names a queue.
const DefaultQueue = RootName + ".default"

var ruleNames = []string{
	string(Specified), string(ByUser), string(ByPrimaryGroup), string(BySecondaryGroup),
	nestedUser, string(ToDefault), string(Reject),
}

// Rule is one step in choosing an application's queue.
type Rule struct {
	Kind RuleKind
	// Create lets the rule name a queue that is not declared.
	Create bool
	// Queue is the full name that ToDefault gives.
	Queue string
	// Parent names the queue beneath which a user's or group's queue lies.
	Parent *Rule
}

// terminal reports whether the rule decides for every application.
func (r Rule) terminal() bool {
	if r.Parent != nil && !r.Parent.terminal() {
		return false
	}
	return r.Kind == Reject || r.Create && r.Kind != Specified && r.Kind != BySecondaryGroup
}

func (p *parser) placementPolicy(policy *element, f *File) error {
	p.warnOfStrays(policy)
	elements := p.rulesIn(policy)
	for i, e := range elements {
		rule, err := p.nestingRule(e)
		if err != nil {
			return err
		}
		last := i == len(elements)-1
		if rule.terminal() && !last {
			return problemf(elements[i+1].line, "this rule is never reached: the one on line %d decides for every application", e.line)
		}
		if !rule.terminal() && last {
			return problemf(e.line, `the last rule can leave an application without a queue; end with "default" or "reject"`)
		}
		f.Rules = append(f.Rules, rule)
	}
	if !policy.hasContent {
		return problemf(policy.line, "<%s> is empty; add a <rule> or remove it", policy.tag)
	}
	if len(elements) == 0 {
		p.warnf(policy.line, "<%s> has no rules, so it is ignored", policy.tag)
	}
	return nil
}

func (p *parser) rulesIn(parent *element) (rules []*element) {
	for _, e := range parent.children {
		if e.tag == "rule" {
			rules = append(rules, e)
		} else {
			p.warnOfTag(e, parent)
		}
	}
	return rules
}

// nestingRule reads a rule together with the one inside it.
func (p *parser) nestingRule(e *element) (Rule, error) {
	rule, err := p.rule(e)
	if err != nil {
		return Rule{}, err
	}
	name, inner := e.attributes["name"], p.rulesIn(e)
	if len(inner) == 0 {
		if name == nestedUser {
			return Rule{}, problemf(e.line, "rule %q needs a rule inside it to name the parent queue", name)
		}
		return rule, nil
	}
	last := inner[len(inner)-1]
	for _, earlier := range inner[:len(inner)-1] {
		p.warnOfOverride(earlier, last)
	}
	for _, tooDeep := range last.children {
		p.warnOfTag(tooDeep, last)
	}
	parent, err := p.rule(last)
	if err != nil {
		return Rule{}, err
	}
	nests := rule.Kind == ByUser || rule.Kind == ByPrimaryGroup || rule.Kind == BySecondaryGroup
	if innerName := last.attributes["name"]; !nests || parent.Kind == rule.Kind || parent.Kind == Reject || innerName == nestedUser {
		return Rule{}, problemf(last.line, "rule %q cannot be inside rule %q", innerName, name)
	}
	rule.Parent = &parent
	return rule, nil
}

func (p *parser) rule(e *element) (Rule, error) {
	name := e.attributes["name"]
	if !slices.Contains(ruleNames, name) {
		return Rule{}, problemf(e.line, "unknown rule %q; want one of %s", clip(name), strings.Join(ruleNames, ", "))
	}
	rule := Rule{Kind: RuleKind(name), Create: true}
	if name == nestedUser {
		rule.Kind = ByUser
	}
	if create := e.attributes["create"]; create != "" {
		rule.Create = p.boolean(e.line, "create", create)
	}
	if rule.Kind != ToDefault {
		p.warnOfStrays(e, "name", "create")
		return rule, nil
	}
	p.warnOfStrays(e, "name", "create", "queue")
	rule.Queue = DefaultQueue
	if queue := e.attributes["queue"]; queue != strings.Trim(strings.TrimSpace(queue), ".") {
		p.warnf(e.line, "queue=%q starts or ends with a dot or a space, so the rule gives %s", clip(queue), DefaultQueue)
	} else if queue != "" {
		rule.Queue = FullName(queue)
	}
	return rule, nil
}
