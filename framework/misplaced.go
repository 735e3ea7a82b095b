package framework

import (
	"slices"
	"strings"
)

// isOwnKey reports whether the object that is being read has a field of this name.
func (r *reader) isOwnKey(key string) bool {
	return len(r.enclosing) > 0 && slices.Contains(r.enclosing[len(r.enclosing)-1].shape.names, key)
}

// checkKeysInText finds a key that follows `entryPoint: |` and is indented too far,
// which YAML takes for more of the text. A script with a here-document may be
// writing YAML of its own.
func (r *reader) checkKeysInText(at place) {
	if strings.Contains(at.node.Text, "<<") {
		return
	}
	for i, line := range at.node.BlockLines {
		key, _, hasColon := strings.Cut(strings.TrimSpace(line), ":")
		if hasColon && r.isOwnKey(key) {
			at.line = at.node.Line + 1 + i
			r.warn(at, "takes %s as part of its text; if that is a key, indent it less", key)
		}
	}
}

// checkKeyAsVariable finds a key that follows env and is indented too far. Plain
// words such as version are left alone, since a variable may well have that name.
func (r *reader) checkKeyAsVariable(at place, name string) {
	switch {
	case !r.isOwnKey(name):
	case at.node.IsBlank():
		r.fail(Invalid, at, `is read as a variable, and so is what follows; indent it less, or for an empty variable write ""`)
	case name != strings.ToLower(name):
		r.warn(at, "is read as a variable; if it is the field of that name, indent it less")
	}
}
