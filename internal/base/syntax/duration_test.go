package syntax

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

var spellings = map[time.Duration][]string{
	0:                      {"0", "0s", "00:00:00", "0-0", "-0"},
	250 * time.Millisecond: {"250ms", "0.25", ".25s", "250 milliseconds", "00:00:00.25", "250000µs", "25e-2"},
	10 * time.Second:       {"10", "010", "010s", "+10", " 10 sec ", "10.", "0:0:10"},
	90 * time.Second:       {"1m30", "1m30s", "1 min 30", "1.5M", "0:01:30", "PT1M30S"},
	90 * time.Minute: {
		"1h30", "1H30", "1h 30", "1h30m", "1h 30m", "1 h 30 min", "30m1h", "1.5h", "90min", "90 mins", "90\u00a0minutes", "1hr30",
		"1 hour 30 minutes", "1 hour and 30 minutes", "1 hour, 30 minutes", "01:30:00", "1:30:00", "0-01:30", "0-1:30:00", "PT1H30M",
		"5400", "5_400", "5 400", "5 400 s", "5.4e3",
	},
	90*time.Minute + 8*time.Second: {"1h30m08", "01:30:08"},
	36 * time.Hour: {
		"1d12h", "1d12", "1d 12h", "1.5d", "1.5 days", "36:00:00", "1-12", "1-12:00", "1-12:00:00", "0-36:00:00", "1:12:00:00",
		"1 day, 12:00:00", "1d 12:00", "P1DT12H",
	},
	week:             {"1w", "7d", "7 days", "1 Week", "7-00:00:00", "P1W", "168 hours"},
	9 * day:          {"1w2", "1w2d"},
	-5 * time.Minute: {"-5m", "-00:05:00"},
}

func TestSpellingsOfATime(t *testing.T) {
	for want, texts := range spellings {
		for _, text := range texts {
			got, err := ParseDuration(text)
			must.Match(t, text, err, nil)
			must.Equal(t, text, got, want)
		}
	}
}

func TestRefusedTimesNameTheCause(t *testing.T) {
	for want, texts := range map[string][]string{
		"minutes:seconds, as in Slurm, or hours:minutes; write 1m30s or 1h30m": {"1:30"},
		"write 48m00s or 48h00m": {"48:00"},
		"below 60":               {"1:60:00", "1:00:75", "1-00:90"},
		"no fixed length":        {"1 month", "2y", "P1M", "P1Y"},
		"a comma":                {"1,5h", "3,600"},
		"give each its unit":     {"1 30", "1 30m", "1 12:00:00", "1h 2 3s"},
		"shorter than 292 years": {"300000d", "1e30", "9223372036854775808ns", "106751d 106751d", "99999999999999999999:00:00", "999999-00"},
		"must be a time such as": {
			"", "-", "h", "soon", "inf", "NaN", "1s500", "1h-30", "1h and", "--1", "1.2.3", "1.2.3h", "2026-01-02", "2-12h", "1:2:3:4:5",
			"1:30h", "1:300:00", "P", "PT", "5 fortnights", strings.Repeat("1s", 101),
		},
	} {
		for _, text := range texts {
			got, err := ParseDuration(text)
			must.Contain(t, fmt.Sprintf("%q gives %v and %v", text, got, err), want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		// Go rounds each term to a nanosecond by itself, and has one more negative value.
		inGo, goErr := time.ParseDuration(text)
		if goErr == nil && len(text) <= maxDurationBytes && inGo.Abs() < 290*365*day {
			if err != nil || (got-inGo).Abs() > time.Duration(len(text)) {
				t.Fatalf("got %v and %v, but Go reads %v", got, err, inGo)
			}
		}
		if err != nil {
			return
		}
		if got < 0 && !strings.HasPrefix(strings.TrimSpace(text), "-") {
			t.Fatalf("got the negative %v", got)
		}
		must.Equal(t, "the time read back", must.Get(ParseDuration(got.String()))(t), got)
	})
}
