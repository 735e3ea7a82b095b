package signs

import (
	"regexp/syntax"
	"slices"
	"strings"
)

// Go's regular expressions read a few megabytes a second, which would hold up a task that
// writes much. So a pattern is tried only on text that has one of its clues.

func (p pattern) mayMatch(lowerText string) bool {
	return p.clues == nil || slices.ContainsFunc(p.clues, func(clue string) bool { return strings.Contains(lowerText, clue) })
}

func cluesOf(expression string) []string {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil
	}
	return cluesIn(tree)
}

// cluesIn returns texts in lower case of which every match has one, or nil if it knows none.
func cluesIn(tree *syntax.Regexp) (clues []string) {
	switch tree.Op {
	case syntax.OpLiteral:
		return []string{strings.ToLower(string(tree.Rune))}
	case syntax.OpCapture, syntax.OpPlus:
		return cluesIn(tree.Sub[0])
	case syntax.OpConcat:
		// Any part's clues will do, and long ones are the rarest.
		for _, part := range tree.Sub {
			own := cluesIn(part)
			if shortest(own) > shortest(clues) {
				clues = own
			}
		}
	case syntax.OpAlternate:
		for _, choice := range tree.Sub {
			own := cluesIn(choice)
			if own == nil {
				return nil
			}
			clues = append(clues, own...)
		}
	}
	return clues
}

func shortest(clues []string) int {
	if clues == nil {
		return 0
	}
	return len(slices.MinFunc(clues, func(a, b string) int { return len(a) - len(b) }))
}
