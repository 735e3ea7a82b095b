package api

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/heddle/heddle/internal/outputs"
)

var errOutputChanged = errors.New("the file has changed")

// outputReader reads the content that its entry describes, and fails rather than give a mix of two.
type outputReader struct {
	ctx   context.Context
	tree  outputs.Tree
	entry outputs.Entry
	// strict also refuses a file that has only grown, as a log does.
	strict bool

	content io.ReadCloser
	// local is content, where that is a file on this machine.
	local *os.File
	// position is where content is, and wanted where the next Read begins.
	position, wanted int64
}

// openOutput opens a file whose name may have been given to another since it was seen.
// The reader's entry is that of what it reads.
func openOutput(ctx context.Context, tree outputs.Tree, seen outputs.Entry) (*outputReader, error) {
	content, err := tree.Open(ctx, seen.Name, 0)
	if err != nil {
		return nil, err
	}
	r := &outputReader{ctx: ctx, tree: tree, entry: seen, content: content}
	r.local, _ = content.(*os.File)
	now, err := r.stat()
	if err == nil && now != seen && r.local == nil {
		err = errOutputChanged
	}
	if err != nil {
		r.close()
		return nil, err
	}
	r.entry = now
	return r, nil
}

func (r *outputReader) stat() (outputs.Entry, error) {
	if r.local == nil {
		return r.tree.Stat(r.ctx, r.entry.Name)
	}
	info, err := r.local.Stat()
	if err != nil {
		return outputs.Entry{}, err
	}
	entry, _ := outputs.Describe(r.entry.Name, info)
	return entry, nil
}

func (r *outputReader) checkUnchanged() error {
	now, err := r.stat()
	grown := r.local != nil && now.Size > r.entry.Size
	if err == nil && now != r.entry && (r.strict || !grown) {
		return errOutputChanged
	}
	return err
}

// move makes content stand where the next Read begins.
func (r *outputReader) move() error {
	if r.local != nil {
		_, err := r.local.Seek(r.wanted, io.SeekStart)
		return err
	}
	content, err := r.tree.Open(r.ctx, r.entry.Name, r.wanted)
	if err != nil {
		return err
	}
	r.close()
	r.content = content
	return r.checkUnchanged()
}

func (r *outputReader) Read(into []byte) (int, error) {
	if r.wanted >= r.entry.Size {
		return 0, io.EOF
	}
	if r.position != r.wanted {
		if err := r.move(); err != nil {
			return 0, err
		}
	}
	n, err := r.content.Read(into[:min(int64(len(into)), r.entry.Size-r.wanted)])
	r.wanted += int64(n)
	r.position = r.wanted
	switch {
	case r.position < r.entry.Size && errors.Is(err, io.EOF):
		return 0, errOutputChanged
	case r.position < r.entry.Size:
		return n, err
	case r.local == nil:
		return n, nil
	}
	// In a shared folder tasks write files in place, so the last bytes wait for this.
	if err := r.checkUnchanged(); err != nil {
		return 0, err
	}
	return n, nil
}

func (r *outputReader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.wanted
	case io.SeekEnd:
		offset += r.entry.Size
	}
	r.wanted = offset
	return offset, nil
}

func (r *outputReader) close() { _ = r.content.Close() } // It has only been read.
