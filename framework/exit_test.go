package framework

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/test/support/must"
)

func TestYARNStatuses(t *testing.T) {
	for _, test := range []struct {
		status      int
		diagnostics string
		code        int
		class       ExitType
	}{
		{0, "", 0, Succeeded},
		{1, "Container expired since it was unused", 1, UnknownExit},
		{137, "", 137, TransientNormal},
		{139, "", 139, NonTransient},
		{-9, "", -9, UnknownExit},
		{-1000, "", -7100, TransientNormal},
		{-2517, "", -7101, TransientNormal},
		{-101, "", -7102, TransientNormal},
		{-210, "", -7103, TransientNormal},
		{-100, "Container released by application", -7110, TransientNormal},
		{-100, "[12:00] CONTAINER released on a *lost* node.", -7111, TransientNormal},
		{-100, "Container expired since it was unused", -7112, TransientConflict},
		{-100, "Container released on a *lost* node; Container of a completed application", -7113, TransientConflict},
		{-102, "", -7120, TransientNormal},
		{-103, "", -7121, NonTransient},
		{-104, "", -7122, NonTransient},
		{-105, "", -7123, TransientNormal},
		{-106, "", -7124, TransientNormal},
		{-107, "", -7125, TransientNormal},
		{-108, "", -7127, TransientNormal},
		{-109, "", -7128, NonTransient},
		{-200, "", -7126, TransientNormal},
	} {
		if got := DefaultExitSpec().Lookup(ExitCodeOf(test.status, test.diagnostics)); got.Code != test.code || got.Type != test.class {
			t.Errorf("%d %q: got %+v, want %d %s", test.status, test.diagnostics, got, test.code, test.class)
		}
	}
}

func TestUserExitSpec(t *testing.T) {
	file, warnings, err := Decode[ExitSpecFile]([]byte(`!!com.microsoft.frameworklauncher.common.model.UserContainerExitSpec
spec:
- {code: 9, type: NON_TRANSIENT}
- {code: 9, type: TRANSIENT_CONFLICT, description: busy}
- {code: 2, phrase: ignored}
- {code: 3, type: SUCCEEDED}
- {code: 256, type: UNKNOWN}
- {code: -7351, type: TRANSIENT_NORMAL}
- {type: UNKNOWN}
`), YAML)
	if err != nil || len(warnings) != 5 {
		t.Fatal(warnings, err)
	}
	must.Equal(t, "spec", file.Spec, ExitSpec{{2, UnknownExit, ""}, {9, TransientConflict, "busy"}})
	want := ApplicationExit{ExitCode: new(9), ExitType: new(TransientConflict), ExitDescription: new("busy")}
	must.Equal(t, "exit", file.Spec.ApplicationExit(9, ""), want)
}

func TestDiagnosticsFitAndKeepTheirHead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		full := diagnosticsEnd + rapid.StringN(0, 400, -1).Draw(t, "text") + diagnosticsStart
		limit := rapid.IntRange(400, 1200).Draw(t, "limit")
		exit := DefaultExitSpec().ApplicationExit(7, full)
		text := exit.Diagnostics(limit)
		got, err := ParseDiagnostics("Attempt 1 failed: " + text + " Failing the application.")
		if err != nil || len(text) > limit || *got.ExitCode != 7 || !strings.HasPrefix(full, *got.ExitDiagnostics) {
			t.Fatalf("%q: %v", text, err)
		}
		const longestEscape = len(`\u003c`)
		if *got.ExitDiagnostics != full && limit-len(text) >= longestEscape {
			t.Fatalf("cut to %d bytes though %d are allowed", len(text), limit)
		}
	})
}

func FuzzParseDiagnostics(f *testing.F) {
	for _, seed := range []string{"", diagnosticsStart + "{", diagnosticsStart + "{}" + diagnosticsEnd, ExitSpec{}.ApplicationExit(1, "x").Diagnostics(999)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if exit, err := ParseDiagnostics(text); (err == nil) != (exit.ExitCode != nil) {
			t.Errorf("got %+v and %v", exit, err)
		}
	})
}
