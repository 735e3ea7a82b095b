package outputs

import (
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// CheckName refuses what cannot be a name in a Tree. It is fs.ValidPath, but for names
// that need not be UTF-8. Its error matches fs.ErrInvalid.
func CheckName(name string) error {
	if !fs.ValidPath(strings.ToValidUTF8(name, "?")) || strings.Contains(name, "\x00") {
		return fmt.Errorf("%w: %.300q is not a path inside the outputs", fs.ErrInvalid, name)
	}
	return nil
}

// copyBufferBytes is large enough for system calls to cost little beside the copying.
const copyBufferBytes = 256 << 10

// CopyContent is for a Tree's Create. It copies the entry's Size in bytes, and fails if
// content has fewer. It never writes nothing, which HDFS would allocate a block for.
func CopyContent(to io.Writer, entry Entry, content io.Reader) error {
	if entry.Size <= 0 {
		return nil
	}
	copied, err := io.CopyBuffer(struct{ io.Writer }{to}, io.LimitReader(content, entry.Size), make([]byte, min(entry.Size, copyBufferBytes)))
	if err == nil && copied < entry.Size {
		return fmt.Errorf("%s ended after %d of its %d bytes: %w", entry.Name, copied, entry.Size, io.ErrUnexpectedEOF)
	}
	return err
}
