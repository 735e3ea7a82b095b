package keptlogs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/heddle/heddle/internal/base/tasklog"
)

// streamsPerRun is how many streams of the full limit fit in a run's room.
const streamsPerRun = 64

// sourceError is a failure to read the original, and not to write the copy.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func isUnread(err error) bool {
	_, unread := errors.AsType[sourceError](err)
	return unread
}

// copier brings the copy of one container up to date.
type copier struct {
	Config
	source   tasklog.Folder
	to       copyDir
	firstRun int
	running  bool
	// used is the room that the whole run takes.
	used *atomic.Int64

	cut     bool
	fetched int64
}

func (k *Keeper) newCopier(run Owner, container Container, p *progress) *copier {
	return &copier{Config: k.config, to: k.copyOf(run.UID, container.ID), firstRun: container.FirstRun, running: container.Running, used: &p.used}
}

// from returns the function that copies from a folder.
func (c *copier) from(ctx context.Context) func(tasklog.Folder) error {
	return func(source tasklog.Folder) error {
		c.source = source
		return c.run(ctx)
	}
}

func (c *copier) run(ctx context.Context) error {
	files, err := c.source.List(ctx)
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
	return c.prune(ctx)
}

// prune removes the runs that are not wanted.
func (c *copier) prune(ctx context.Context) error {
	if c.firstRun == 0 {
		return nil
	}
	kept, err := c.to.pieces(ctx)
	if err != nil {
		return err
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
	room := c.runBytes() - c.used.Load() + keptStored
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
		parts := divide(original, ranges)
		present = append(present, parts...)
		lacking := slices.DeleteFunc(parts, func(part piece) bool {
			return slices.ContainsFunc(kept, func(p piece) bool { return p.file == part.file })
		})
		for len(lacking) > 0 {
			n := inOneRead(lacking)
			if err := c.fetch(ctx, original, lacking[:n]); err != nil {
				return err
			}
			lacking = lacking[n:]
		}
	}
	// A piece that the node has since rotated away stays, if it is within the ranges.
	return c.remove(slices.DeleteFunc(kept, func(p piece) bool {
		isPresent := slices.ContainsFunc(present, func(other piece) bool { return other.file == p.file })
		return isPresent || slices.ContainsFunc(ranges, p.overlaps) && !slices.ContainsFunc(present, p.overlaps)
	}))
}

// divide returns the pieces of a file that lie within the ranges. They end at multiples
// of pieceBytes, so that most stay the same when the stream grows. Those at the ends of a
// range, which are written again each time, are small.
func divide(original piece, ranges []piece) (parts []piece) {
	for _, wanted := range ranges {
		part, end := original, min(original.end(), wanted.end())
		for part.Start = max(original.Start, wanted.Start); part.Start < end; part.Start += part.size {
			part.size = min(end-part.Start, smallPieceBytes-part.Start%smallPieceBytes)
			if part.Start%pieceBytes == 0 && end-part.Start >= pieceBytes {
				part.size = pieceBytes
			}
			part.file = compressedName(part.Segment, part.size)
			parts = append(parts, part)
		}
	}
	return parts
}

// inOneRead counts the first pieces, which follow each other and together are not too large.
func inOneRead(parts []piece) int {
	n := 1
	for n < len(parts) && parts[n].Start == parts[n-1].end() && parts[n].end()-parts[0].Start <= pieceBytes {
		n++
	}
	return n
}

// link reports whether the copy now shares the original's file, which takes no room
// while the node has that too.
func (c *copier) link(original piece, kept []piece) bool {
	if slices.ContainsFunc(kept, func(p piece) bool { return p.file == original.file }) {
		return true
	}
	dir, isLocal := c.source.(tasklog.Dir)
	// A running command's file would grow past the run's room. Another user could swap the file
	// for a link to one of root's, or change it later.
	if c.running || !isLocal || !dir.IsOwn() {
		return false
	}
	err := os.Link(filepath.Join(string(dir), original.file), c.to.path(original.file))
	if err == nil {
		c.used.Add(original.size)
	}
	return err == nil
}

func (c *copier) fetch(ctx context.Context, original piece, parts []piece) error {
	_, size, _ := extent(parts)
	if err := c.CheckRoom(size); err != nil {
		return err
	}
	data, err := tasklog.ReadRange(ctx, c.source, original.file, parts[0].Start-original.Start, size)
	if err != nil {
		return sourceError{fmt.Errorf("read %s: %w", original.file, err)}
	}
	c.fetched += size
	for _, part := range parts {
		stored, err := c.to.writeCompressed(part.file, data[:part.size])
		if err != nil {
			return err
		}
		c.used.Add(stored)
		data = data[part.size:]
	}
	return nil
}

func (c *copier) remove(pieces []piece) error {
	for _, p := range pieces {
		if err := removeFile(c.to.path(p.file)); err != nil {
			return err
		}
		c.used.Add(-p.stored)
	}
	return nil
}
