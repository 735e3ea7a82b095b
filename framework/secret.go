package framework

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/syntax"
)

// The limits on a job's secrets.
const (
	maxSecrets     = 100
	maxSecretBytes = 64 << 10
	// A secret with fewer bytes than this is likely to occur in ordinary output.
	shortSecretBytes = 4
)

// Secrets are variables that tasks get and that nobody reads back, by name.
type Secrets map[string]Secret

// Secret is a value that the server stores encrypted, and never returns.
type Secret struct {
	Value string
	// Withheld is set in place of Value in a server's replies, and is null in JSON. In a
	// submission it keeps the value that the job has.
	Withheld bool
	// Sealed is the encrypted value, which only the store holds.
	Sealed string
}

// sealedForm is a sealed secret in JSON.
type sealedForm struct {
	Sealed string `json:"sealed"`
}

// Format keeps the value out of messages and logs.
func (Secret) Format(out fmt.State, _ rune) { _, _ = io.WriteString(out, "***") }

// MarshalJSON writes text, null, or an object for a sealed value.
func (s Secret) MarshalJSON() ([]byte, error) {
	switch {
	case s.Withheld:
		return []byte("null"), nil
	case s.Sealed != "":
		return json.Marshal(sealedForm{s.Sealed})
	}
	return json.Marshal(s.Value)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (s *Secret) UnmarshalJSON(data []byte) error {
	*s = Secret{Withheld: string(data) == "null"}
	var form sealedForm
	if json.Unmarshal(data, &s.Value) != nil && json.Unmarshal(data, &form) != nil {
		return errors.New("a secret must be text or null")
	}
	s.Sealed = form.Sealed
	return nil
}

// No message of these readers shows a value, or what might be one.
func (s *Secret) read(r *reader, at place) {
	switch node := at.node; {
	case node.Kind == syntax.Null:
		*s = Secret{Withheld: true}
	case len(node.Members) == 1 && node.Members[0].Key == "sealed" && node.Members[0].Value.Text != "":
		*s = Secret{Sealed: node.Members[0].Value.Text}
	case !node.IsScalar():
		r.mismatch(at, "text, or null to leave the value out of the file")
	case strings.ContainsRune(node.Text, 0):
		r.fail(Invalid, at, "must not hold a NUL byte")
	default:
		*s = Secret{Value: node.Text}
		warnOfSecret(r, at, strings.TrimSpace(node.Text))
	}
}

// reference is how other tools' files refer to a variable.
var reference = regexp.MustCompile(`^\$(\{.+\}|[A-Z_]+)$`)

func warnOfSecret(r *reader, at place, value string) {
	switch {
	case reference.MatchString(value):
		r.warn(at, "looks like a reference to a variable, but is taken as written; to take your variable of the secret's name, leave the value out")
	case value != "" && len(value) < shortSecretBytes:
		r.warn(at, "is so short that masking it will hide parts of ordinary output; if it is no secret, put it in env")
	}
}

func (s *Secrets) read(r *reader, at place) {
	switch {
	case at.node.Kind == syntax.List, variablePattern.MatchString(at.node.Text):
		at.node = listedSecrets(r, at)
	case at.node.Kind != syntax.Map: // YAML joins lines of NAME=VALUE into one text.
		r.fail(WrongType, at, `must be an object with a line "NAME: VALUE" for each, or a list with "- NAME=VALUE"`)
		return
	}
	*s = Secrets{}
	bytes := 0
	for _, member := range r.entries(at, variablePattern) {
		var secret Secret
		r.checkKeyAsVariable(at.member(member), member.Key)
		secret.read(r, at.member(member))
		(*s)[member.Key] = secret
		bytes += len(secret.Value)
	}
	if len(*s) > maxSecrets {
		r.fail(Invalid, at, "are %d, but a job may have at most %d", len(*s), maxSecrets)
	}
	if bytes > maxSecretBytes {
		r.fail(Invalid, at, "have %d bytes together, but may have at most %d", bytes, maxSecretBytes)
	}
}

// listedSecrets makes an object of a list of NAME or NAME=VALUE, which is how --secret takes them.
func listedSecrets(r *reader, at place) *syntax.Node {
	object, count := &syntax.Node{Kind: syntax.Map}, 1
	if at.node.Kind == syntax.List {
		count = len(at.node.Items)
	}
	for i := range count {
		item := at.item(i)
		name, text, given := strings.Cut(item.node.Text, "=")
		if item.node.Kind != syntax.String || !variablePattern.MatchString(name) {
			r.fail(Invalid, item, "must be NAME or NAME=VALUE, with a name that is %s; or write secrets as an object of names and values", variablePattern.wanted)
			continue
		}
		value := &syntax.Node{Kind: syntax.Null, Text: "null"}
		if given {
			value = &syntax.Node{Kind: syntax.String, Text: text}
		}
		object.Members = append(object.Members, syntax.Member{Key: name, Line: item.line, Value: value})
	}
	return object
}

// checkSecrets refuses a variable that is both a secret and not.
func (d *Descriptor) checkSecrets(r *reader, at place) {
	for _, name := range slices.Sorted(maps.Keys(d.Secrets)) {
		_, inEnv := d.Env[name]
		for _, role := range d.TaskRoles {
			if role != nil && !inEnv {
				_, inEnv = role.TaskService.Env[name]
			}
		}
		if inEnv {
			r.fail(Invalid, at.key(name), "is in env too; remove one")
		}
	}
}
