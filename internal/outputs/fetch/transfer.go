package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/base/pace"
)

const (
	stallTimeout = 2 * time.Minute
	// maxCuts is how often in a row a transfer may be cut before it has brought a byte.
	maxCuts  = 5
	cutPause = 200 * time.Millisecond
)

var (
	errChanged = errors.New("has changed")
	errCut     = errors.New("the transfer was cut")
)

// stagedName stands for one version of a file.
func stagedName(file client.OutputFile) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %t %s", file.Size, file.ModifiedTimestamp, file.Executable, file.Path))
	return fmt.Sprintf("%s/%x", StagingDir, sum[:16])
}

// dropStale frees the disk of versions that the job no longer has.
func (d *download) dropStale(needed []client.OutputFile) error {
	keep := map[string]bool{}
	for _, file := range needed {
		keep[stagedName(file)] = true
	}
	staged, err := fs.ReadDir(d.dest.FS(), StagingDir)
	for _, entry := range staged {
		if name := path.Join(StagingDir, entry.Name()); !keep[name] || !entry.Type().IsRegular() {
			err = cmp.Or(err, d.dest.RemoveAll(name))
		}
	}
	return err
}

// stage makes the staging folder hold the whole of a file, or fails with errChanged.
func (d *download) stage(ctx context.Context, file client.OutputFile) error {
	d.mutex.Lock()
	_, taken := d.restless[file.Path]
	restless := !taken && d.changes[file.Path] >= restlessAfter
	d.mutex.Unlock()
	var err error
	if restless {
		err = d.stageRestless(ctx, file)
	} else {
		err = d.stageListed(ctx, file)
	}
	switch {
	case errors.Is(err, client.ErrChanged), errors.Is(err, client.ErrNotFound), restless && errors.Is(err, errCut):
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.changes[file.Path]++
		return fmt.Errorf("%s %w", file.Path, errChanged)
	case err != nil:
		return fmt.Errorf("download %s: %w", file.Path, err)
	}
	d.advance(1, 0)
	return nil
}

// stageListed goes on from what an earlier try has left.
func (d *download) stageListed(ctx context.Context, file client.OutputFile) error {
	staged, err := d.openStaged(file)
	if err != nil {
		return err
	}
	defer staged.Close()
	have, err := staged.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	d.advance(0, have)
	for cuts := 0; have < file.Size; cuts++ {
		content, err := d.source.Open(ctx, file.Path, client.OutputOptions{Offset: have, Listed: &file})
		if err != nil {
			return err
		}
		copied, err := d.receive(staged, content, file.Size-have)
		have += copied
		if copied > 0 {
			cuts = 0
		}
		if err != nil && (!errors.Is(err, errCut) || cuts == maxCuts) {
			return err
		}
		if err := pace.Sleep(ctx, time.Duration(cuts)*cutPause); err != nil {
			return err
		}
	}
	return d.finish(staged, file)
}

// stageRestless takes a file as it is now.
func (d *download) stageRestless(ctx context.Context, file client.OutputFile) error {
	content, err := d.source.Open(ctx, file.Path, client.OutputOptions{})
	if err != nil {
		return err
	}
	defer content.Close()
	file.Size = content.Size
	file.ModifiedTimestamp = content.ModifiedTimestamp
	staged, err := d.openStaged(file)
	if err != nil {
		return err
	}
	defer staged.Close()
	if _, err := d.receive(staged, content, file.Size); err != nil {
		return err
	}
	d.mutex.Lock()
	d.restless[file.Path] = file
	d.mutex.Unlock()
	return d.finish(staged, file)
}

func (d *download) openStaged(file client.OutputFile) (*os.File, error) {
	mode := fs.FileMode(0o666) // The user's umask applies.
	if file.Executable {
		mode = 0o777
	}
	return d.dest.OpenFile(stagedName(file), os.O_WRONLY|os.O_CREATE, mode)
}

// finish syncs a file before it gets the time that has later downloads skip it.
func (d *download) finish(staged *os.File, file client.OutputFile) error {
	if err := staged.Sync(); err != nil {
		return err
	}
	return d.dest.Chtimes(stagedName(file), time.Time{}, time.UnixMilli(file.ModifiedTimestamp))
}

// receive copies size bytes, and closes content. A failure to read is errCut.
func (d *download) receive(to io.Writer, content io.ReadCloser, size int64) (copied int64, err error) {
	defer content.Close()
	stall := time.AfterFunc(stallTimeout, func() { _ = content.Close() })
	defer stall.Stop()
	buffer := make([]byte, min(size, 256<<10))
	for copied < size {
		stall.Reset(stallTimeout)
		n, readErr := content.Read(buffer[:min(size-copied, int64(len(buffer)))])
		if _, err := to.Write(buffer[:n]); err != nil {
			return copied, err
		}
		copied += int64(n)
		d.advance(0, int64(n))
		if readErr != nil && copied < size {
			return copied, fmt.Errorf("%w: %w", errCut, readErr)
		}
	}
	return copied, nil
}
