package mirror

import (
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/heddle/heddle/internal/outputs"
)

// folderEvent is an outputs.FolderChange by this machine's clock.
type folderEvent struct {
	from, to string
	at       time.Time
	number   int
	// wasRenamed says that the folder had got its name by a rename.
	wasRenamed bool
}

// chooseFolders drops the events that must not reach other tasks' files.
//
// The kernel tells rm -r and rmdir apart no more than the task can, whose folder is empty
// either way. On a shared disk the one would take the others' files, and the other would fail.
// So a removal counts only where it looks like the rotation of a checkpoint: the folder had
// been renamed, as to "old", or another has its name but for the numbers.
func (s *scanner) chooseFolders() {
	var series map[string]bool
	s.folders = slices.DeleteFunc(s.folders, func(event folderEvent) bool {
		s.reused[event.from] = s.present[event.from]
		switch {
		case s.torn || event.to != "":
			return s.torn
		case s.present[event.from] || event.wasRenamed:
			return s.present[event.from]
		case series == nil:
			series = map[string]bool{}
			for name := range s.present {
				series[seriesOf(name)] = true
			}
		}
		return !series[seriesOf(event.from)]
	})
}

// seriesOf is a name with each number in its last part replaced.
func seriesOf(name string) string {
	dir, base := path.Split(name)
	return dir + strings.Join(strings.FieldsFunc("/"+base+"/", unicode.IsDigit), "#")
}

// keepFromMoving is for an unchanged file in a folder whose name has been renamed away. The
// commit clears that name, so the file must be put back.
func (s *scanner) keepFromMoving(f file) {
	if slices.ContainsFunc(s.folders, func(event folderEvent) bool { return event.to != "" && outputs.Within(f.Name, event.from) }) && !s.torn {
		s.changed[f.Name] = f
	}
}
