package keptlogs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle/heddle/internal/base/tasklog"
)

// streamsPerRun is how many streams of the full limit fit in a run's room.
const streamsPerRun = 64

// sourceError is a failure to read the original, and not to write the copy.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// copier brings the copy of one container up to date.
type copier struct {
	Config
	from     tasklog.Folder
	to       copyDir
	firstRun int
	running  bool
	// used is the room that the whole run takes.
	used *int64

	cut bool
}

func (c *copier) run(ctx context.Context) error {
	files, err := c.from.List(ctx)
	if err != nil {
		return sourceError{err}
	}
	if err := os.MkdirAll(string(c.to), 0o700); err != nil {
		return err
	}
	kept, err := c.to.pieces(ctx)
	if err != nil {
		return err
	}
	var originals []piece
	for _, file := range files {
		if segment, ok := tasklog.ParseName(file.Name); ok && file.Size > 0 && c.wants(segment) {
			originals = append(originals, piece{Segment: segment, size: file.Size, file: file.Name})
		}
	}
	for len(originals) > 0 {
		var stream []piece
		stream, originals = splitStream(originals, originals[0].Segment)
		keptOfStream, _ := splitStream(kept, stream[0].Segment)
		if err := c.copyStream(ctx, stream, keptOfStream); err != nil {
			return err
		}
	}
	return c.remove(slices.DeleteFunc(kept, func(p piece) bool { return c.wants(p.Segment) }))
}

// wants leaves out the runs that the history no longer lists, which nobody can ask for.
func (c *copier) wants(segment tasklog.Segment) bool {
	return segment.Run >= c.firstRun || segment.Stream == tasklog.ExecutorLog
}

func splitStream(pieces []piece, of tasklog.Segment) (stream, others []piece) {
	for _, p := range pieces {
		if p.Run == of.Run && p.Stream == of.Stream {
			stream = append(stream, p)
		} else {
			others = append(others, p)
		}
	}
	return stream, others
}

func extent(pieces []piece) (end, size, stored int64) {
	for _, p := range pieces {
		end = max(end, p.end())
		size += p.size
		stored += p.stored
	}
	return end, size, stored
}

func (c *copier) copyStream(ctx context.Context, originals, kept []piece) error {
	end, _, _ := extent(originals)
	keptEnd, keptSize, keptStored := extent(kept)
	if keptEnd > end {
		return nil // A node that is deleting the logs lists only some of them.
	}
	// What is already kept stays, however full the run has become since.
	room := c.runBytes() - *c.used + keptStored
	limit := min(c.StreamBytes, max(room, keptSize, tasklog.LeastKept))
	ranges := []piece{{size: end}}
	if end > limit {
		head, tail := limit/4, limit-limit/4
		ranges = []piece{{size: head}, {Segment: tasklog.Segment{Start: end - tail}, size: tail}}
		c.cut = true
	}

	var present []piece
	for _, original := range originals {
		if len(ranges) == 1 && c.link(original, kept) {
			present = append(present, original)
			continue
		}
		for _, part := range divide(original, ranges) {
			present = append(present, part)
			if slices.ContainsFunc(kept, func(p piece) bool { return p.file == part.file }) {
				continue
			}
			if err := c.fetch(ctx, original, part); err != nil {
				return err
			}
		}
	}
	// A piece that the node has since rotated away stays, if it is within the ranges.
	return c.remove(slices.DeleteFunc(kept, func(p piece) bool {
		isPresent := slices.ContainsFunc(present, func(other piece) bool { return other.file == p.file })
		return isPresent || slices.ContainsFunc(ranges, p.overlaps) && !slices.ContainsFunc(present, p.overlaps)
	}))
}

// divide returns the pieces of a file that lie within the ranges. They end at multiples
// of pieceBytes, so that most stay the same when the stream grows.
func divide(original piece, ranges []piece) (parts []piece) {
	for _, wanted := range ranges {
		part, end := original, min(original.end(), wanted.end())
		for part.Start = max(original.Start, wanted.Start); part.Start < end; part.Start += part.size {
			part.size = min(end-part.Start, pieceBytes-part.Start%pieceBytes)
			part.file = compressedName(part.Segment, part.size)
			parts = append(parts, part)
		}
	}
	return parts
}

// link reports whether the copy now shares the original's file, which takes no room
// while the node has that too.
func (c *copier) link(original piece, kept []piece) bool {
	if slices.ContainsFunc(kept, func(p piece) bool { return p.file == original.file }) {
		return true
	}
	dir, isLocal := c.from.(tasklog.Dir)
	// A running command's file would grow past the run's room. Another user could swap the file
	// for a link to one of root's, or change it later.
	if c.running || !isLocal || !dir.IsOwn() {
		return false
	}
	err := os.Link(filepath.Join(string(dir), original.file), c.to.path(original.file))
	if err == nil {
		*c.used += original.size
	}
	return err == nil
}

func (c *copier) fetch(ctx context.Context, original, part piece) error {
	if err := c.CheckRoom(part.size); err != nil {
		return err
	}
	data, err := tasklog.ReadRange(ctx, c.from, original.file, part.Start-original.Start, part.size)
	if err != nil {
		return sourceError{fmt.Errorf("read %s: %w", original.file, err)}
	}
	stored, err := c.to.writeCompressed(part.file, data)
	if err == nil {
		*c.used += stored
	}
	return err
}

func (c *copier) remove(pieces []piece) error {
	for _, p := range pieces {
		if err := removeFile(c.to.path(p.file)); err != nil {
			return err
		}
		*c.used -= p.stored
	}
	return nil
}
