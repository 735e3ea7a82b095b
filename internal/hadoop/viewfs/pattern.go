package viewfs

import (
	"fmt"
	"regexp"
	"strings"
)

// pattern is a linkRegex, whose target may use the groups of its regular expression.
type pattern struct {
	key, target string
	source      *regexp.Regexp
	rewrites    []rewrite
	// err says why the expression cannot be used. Any path might match it, so it fails them all.
	err error
}

// rewrite replaces text in a target once its groups have been filled in.
type rewrite struct {
	old *regexp.Regexp
	new string
}

// newPattern takes what follows "linkRegex." in a key: the expression, or REWRITE;REWRITE#.EXPRESSION.
func newPattern(key, source, target string) pattern {
	p := pattern{key: key, target: target}
	rewrites, expression, hasRewrites := strings.Cut(source, "#.")
	if !hasRewrites {
		rewrites = ""
		expression = source
	}
	p.source = p.compile(expression)
	for text := range strings.FieldsFuncSeq(rewrites, func(r rune) bool { return r == ';' }) {
		parts := strings.Split(text, ":")
		if len(parts) != 3 || parts[0] != "replaceresolveddstpath" {
			p.err = fmt.Errorf("%s: %q is not like replaceresolveddstpath:OLD:NEW", key, text)
			break
		}
		p.rewrites = append(p.rewrites, rewrite{old: p.compile(parts[1]), new: parts[2]})
	}
	return p
}

func (p *pattern) compile(expression string) *regexp.Regexp {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		p.err = fmt.Errorf("%s: %w", p.key, err)
	}
	return compiled
}

// match returns the link for the part of a path that matches, and the rest of the path.
func (p pattern) match(name string) (l link, rest string, ok bool) {
	if p.err != nil {
		return link{err: p.err}, "", true
	}
	at := p.source.FindStringSubmatchIndex(name)
	if at == nil {
		return link{}, "", false
	}
	target := string(p.source.ExpandString(nil, p.target, name, at))
	for _, r := range p.rewrites {
		target = r.old.ReplaceAllString(target, r.new)
	}
	return newLink(p.key, target), name[at[1]:], true
}
