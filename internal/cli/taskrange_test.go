package cli

import (
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestTasksAreANumberOrARange(t *testing.T) {
	for text, want := range map[string]string{"4": "4", "2:8": "2:8", "02:010": "2:10", "3:3": "3:3"} {
		var tasks taskRange
		must.Succeed(t, tasks.Set(text))
		must.Equal(t, text, tasks.String(), want)
	}
	for _, text := range []string{"", "2-8", "8:2", "0:4", ":4", "2:", "1:2:3", "a:b"} {
		err := new(taskRange).Set(text)
		if err == nil {
			t.Fatalf("%q was taken", text)
		}
		must.Contain(t, err.Error(), "MIN:MAX")
	}
}
