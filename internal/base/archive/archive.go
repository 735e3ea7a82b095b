// Package archive packs a folder for upload, and unpacks users' archives so that
// nothing is written outside the destination or beyond a stated size.
package archive

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

var extensions = []string{".tar.gz", ".tgz", ".tar", ".zip"}

// Stem returns a name without its archive extension, and whether it had one.
func Stem(name string) (string, bool) {
	for _, extension := range extensions {
		cut := len(name) - len(extension)
		if cut > 0 && strings.EqualFold(name[cut:], extension) && strings.Trim(name[:cut], ".") != "" {
			return name[:cut], true
		}
	}
	return name, false
}

// Limits bound the content of an archive. A zero field takes its default.
type Limits struct {
	// Bytes is the sum of the files' sizes, before compression.
	Bytes int64
	// Entries counts files, folders and links.
	Entries int
}

// The default limits hold several CUDA environments or a large model.
const (
	DefaultBytes   = 256 << 30
	defaultEntries = 2_000_000
)

var (
	// ErrTooLarge marks content that is over its Limits.
	ErrTooLarge = errors.New("too large")
	// ErrInvalid marks an archive that is damaged, or reaches outside its folder.
	ErrInvalid = errors.New("invalid archive")
	// ErrLink marks a link that leaves its folder, and has no content to pack in its place.
	ErrLink = errors.New("a link leaves the folder")
)

// Budget counts entries against Limits.
type Budget struct {
	Limits  Limits
	bytes   int64
	entries int
}

// Spend counts one entry of the given size, and refuses it past a limit.
func (b *Budget) Spend(size int64) error {
	maxBytes := cmp.Or(b.Limits.Bytes, DefaultBytes)
	maxEntries := cmp.Or(b.Limits.Entries, defaultEntries)
	b.entries++
	if b.entries > maxEntries {
		return fmt.Errorf("%w: more than %d files, folders and links", ErrTooLarge, maxEntries)
	}
	if size < 0 || size > maxBytes-b.bytes {
		return fmt.Errorf("%w: the files add up to more than %s", ErrTooLarge, formatBytes(maxBytes))
	}
	b.bytes += size
	return nil
}

func formatBytes(n int64) string {
	unit := "bytes"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if n%1024 != 0 {
			break
		}
		n /= 1024
		unit = larger
	}
	return fmt.Sprintf("%d %s", n, unit)
}
