package syntax

import (
	"strings"
	"unicode"
)

// Fold reduces a key to its letters and digits, in lower case, so that
// taskNumber, task_number and TASK-NUMBER are equal.
func Fold(key string) string {
	return strings.Map(func(char rune) rune {
		if unicode.IsLetter(char) || unicode.IsDigit(char) {
			return unicode.ToLower(char)
		}
		return -1
	}, key)
}

// Nearest returns the known key that a misspelt one most resembles, or "" if
// none is close. Of equally close keys the first wins.
func Nearest(key string, known []string) string {
	const longestKey, shortestStem = 100, 3
	if len(key) > longestKey {
		return ""
	}
	key = Fold(key)
	nearest, least := "", 2+len(key)/3
	for _, candidate := range known {
		folded := Fold(candidate)
		edits := editDistance(key, folded)
		// "gpus" is many edits from "gpuNumber", yet plainly means it.
		if stem := strings.TrimSuffix(key, "s"); len(stem) >= shortestStem && strings.Contains(folded, stem) {
			edits = min(edits, 2)
		}
		if edits < least {
			nearest = candidate
			least = edits
		}
	}
	return nearest
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			above := row[j+1]
			row[j+1] = min(diagonal, row[j]+1, above+1)
			diagonal = above
		}
	}
	return row[len(b)]
}
