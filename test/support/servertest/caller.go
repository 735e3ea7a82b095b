package servertest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// Caller makes HTTP requests, and knows nothing of Heddle's Go types.
type Caller struct {
	URL    string
	header map[string]string
}

// With returns a Caller that also sends a header or, given "", leaves it out.
func (c Caller) With(key, value string) Caller {
	header := map[string]string{}
	maps.Copy(header, c.header)
	header[key] = value
	return Caller{c.URL, header}
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Text   string
	// JSON is the decoded body, if it is JSON.
	JSON

	request string
}

// Do makes a request. A body is labelled as JSON unless With has said otherwise.
func (c Caller) Do(t testing.TB, method, path, body string) Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), must.Patience)
	defer cancel()
	request := must.Get(http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(body)))(t)
	if method == http.MethodPut || method == http.MethodPost {
		request.Header.Set("Content-Type", "application/json")
	}
	for key, value := range c.header {
		request.Header.Del(key)
		if value != "" {
			request.Header.Set(key, value)
		}
	}
	request.Host = c.header["Host"]
	response, err := http.DefaultClient.Do(request)
	must.Succeed(t, err)
	defer response.Body.Close()
	text := must.Get(io.ReadAll(response.Body))(t)
	reply := Reply{Status: response.StatusCode, Header: response.Header, Text: string(text), request: fmt.Sprintf("%s %.300s %.500s", method, path, body)}
	_ = json.Unmarshal(text, &reply.Value) // Some routes answer with plain text.
	return reply
}

// Get requires status 200.
func (c Caller) Get(t testing.TB, path string) Reply {
	t.Helper()
	return c.Do(t, http.MethodGet, path, "").Require(t, http.StatusOK)
}

// Require fails the test unless the reply has the given status.
func (r Reply) Require(t testing.TB, status int) Reply {
	t.Helper()
	if r.Status != status {
		t.Fatalf("%s: status %d, want %d: %.2000s", r.request, r.Status, status, r.Text)
	}
	return r
}

// JSON is a decoded value.
type JSON struct{ Value any }

// At follows keys and indexes that are separated by dots. What is missing is null.
func (j JSON) At(path string) JSON {
	value := j.Value
	for key := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		if index, err := strconv.Atoi(key); err == nil && index < len(list) {
			value = list[index]
		} else {
			value = object[key]
		}
	}
	return JSON{value}
}

// Items lists an array's elements, or an object's values in order of key.
func (j JSON) Items() (items []JSON) {
	list, _ := j.Value.([]any)
	for _, item := range list {
		items = append(items, JSON{item})
	}
	for _, key := range j.Keys() {
		items = append(items, JSON{j.Value.(map[string]any)[key]})
	}
	return items
}

// Keys lists an object's keys in order.
func (j JSON) Keys() []string {
	object, _ := j.Value.(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

// String is a string's content, and otherwise the value as JSON.
func (j JSON) String() string {
	if text, ok := j.Value.(string); ok {
		return text
	}
	text, _ := json.Marshal(j.Value) // It was decoded from JSON.
	return string(text)
}

// Matches reports whether the value has all that a JSON pattern has. An object
// may have more keys unless the pattern's is empty, and "*" is anything but null.
func (j JSON) Matches(t testing.TB, pattern string) bool {
	t.Helper()
	var want any
	if err := json.Unmarshal([]byte(pattern), &want); err != nil {
		t.Fatalf("the pattern %s: %v", pattern, err)
	}
	return matches(j.Value, want)
}

// Expect fails the test unless the value matches.
func (j JSON) Expect(t testing.TB, pattern string) {
	t.Helper()
	if !j.Matches(t, pattern) {
		t.Errorf("got %.6000s\nwant %s", j, pattern)
	}
}

func matches(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, wanted := range want {
			if value, present := object[key]; !present || !matches(value, wanted) {
				return false
			}
		}
		return ok && (len(want) > 0 || len(object) == 0)
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, matches)
	}
	return want == "*" && got != nil || reflect.DeepEqual(got, want)
}
