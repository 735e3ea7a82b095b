package framework

import (
	"maps"
	"reflect"
	"slices"

	"github.com/heddle/heddle/internal/base/syntax"
)

const maxUserExitCode = 255

func init() {
	describe(func() ExitSpecFile { return ExitSpecFile{ExitSpec{}} }, rules{"spec": {nullOmits: true}})
	describe(func() ExitInfo { return ExitInfo{Type: UnknownExit} }, rules{
		"code":        {nullOmits: true},
		"description": {nullOmits: true},
		"type":        {nullOmits: true, enum: names(Succeeded, TransientNormal, TransientConflict, NonTransient, UnknownExit)},
	})
}

// read drops, as FrameworkLauncher did, the entries that would redefine success
// or one of the launcher's own codes. The result is in order of code.
func (spec *ExitSpec) read(r *reader, at place) {
	if at.node.Kind != syntax.List {
		r.mismatch(at, "a list")
		return
	}
	byCode := map[int]ExitInfo{}
	for i := range at.node.Items {
		var info ExitInfo
		r.value(at.item(i), reflect.ValueOf(&info).Elem(), &rule{nullable: true})
		switch {
		case info.Code < 1 || info.Code > maxUserExitCode:
			r.warn(at.item(i), "is dropped, since it needs a code from 1 to %d", maxUserExitCode)
		case info.Type == Succeeded:
			r.warn(at.item(i), "is dropped, since only code 0 is %s", Succeeded)
		default:
			byCode[info.Code] = info
		}
	}
	*spec = slices.AppendSeq(ExitSpec{}, maps.Values(byCode))
	slices.SortFunc(*spec, func(a, b ExitInfo) int { return a.Code - b.Code })
}
