package simulate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/test/support/must"
)

const twoPairs = "GPU0 X NV1 SYS SYS\nGPU1 NV1 X SYS SYS\nGPU2 SYS SYS X NV2\nGPU3 SYS SYS NV2 X\n"

// withMarks returns a text as editors save it with a byte order mark.
func withMarks(ascii string) []string {
	wide := strings.Join(strings.Split(ascii, ""), "\x00")
	return []string{"\ufeff" + ascii, "\xff\xfe" + wide + "\x00", "\xfe\xff\x00" + wide}
}

func TestPickGPUsHeedsAByteOrderMark(t *testing.T) {
	for _, saved := range withMarks(twoPairs) {
		must.Equal(t, "the score", must.Get(PickGPUs(saved, "", 4, ""))(t).Score, 340)
	}
}

func TestPickGPUs(t *testing.T) {
	for _, test := range []struct {
		mask   string
		count  int
		policy selection.Policy
		want   string
	}{
		{"14", 2, "", `{"gpus":[2,3],"score":200}`},
		{"014", 2, "launcher", `{"gpus":[1,2],"score":10}`},
		{"0X7", 2, "heddle", `{"gpus":[0,1],"score":100}`},
		{"0b1000", 1, "", `{"gpus":[3],"score":0}`},
		{"", 4, "", `{"gpus":[0,1,2,3],"score":340}`},
		{"0", 1, "", "only 0 of the machine's 4 are free"},
		{"15", 0, "", "ask for at least 1"},
		{"0x1f", 1, "", "names GPU 4, but the topology has GPUs 0 to 3"},
		{"ff", 1, "", `mask "ff" is not a number`},
		{"15", 1, "best", "use heddle or launcher"},
	} {
		pick, err := PickGPUs(twoPairs, test.mask, test.count, test.policy)
		got, _ := json.Marshal(pick)
		if err != nil {
			got = []byte(err.Error())
		}
		must.Contain(t, string(got), test.want)
	}
}
