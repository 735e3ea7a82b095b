// Package erasure reads HDFS's erasure-coded files from their blocks.
//
// Such a file is a row of block groups. A group deals its bytes out to its data units, a
// cell to each in turn, and has parity units besides. Each unit is on another DataNode.
// Any of them can be computed from as many others as there are data units.
//
//	erasure.go  the order of a file's bytes
//	rebuild.go  reading a unit that is lost
//	code.go     the arithmetic of Hadoop's codecs
package erasure

import (
	"fmt"
	"io"
)

// Policy is how a file is coded.
type Policy struct {
	// Codec is "rs", "rs-legacy" or "xor". Under any other, a file is read only while no data unit is lost.
	Codec                  string
	DataUnits, ParityUnits int
	CellBytes              int64
}

// maxUnits is the room that HDFS leaves between the ids of two groups.
const maxUnits = 16

// Check refuses a policy that no file can have.
func (p Policy) Check() error {
	if p.DataUnits < 1 || p.ParityUnits < 0 || p.DataUnits > maxUnits || p.ParityUnits > maxUnits || p.CellBytes < 1 {
		return fmt.Errorf("it has %d data units, %d parity units and cells of %d bytes", p.DataUnits, p.ParityUnits, p.CellBytes)
	}
	return nil
}

func (p Policy) stripeBytes() int64 { return p.CellBytes * int64(p.DataUnits) }

// unitBytes is a unit's size in a group of the given size. Parity is as long as the first data unit.
func (p Policy) unitBytes(unit int, groupBytes int64) int64 {
	if unit >= p.DataUnits {
		unit = 0
	}
	inLastStripe := groupBytes%p.stripeBytes() - int64(unit)*p.CellBytes
	return groupBytes/p.stripeBytes()*p.CellBytes + min(max(inLastStripe, 0), p.CellBytes)
}

// Group is a block group.
type Group struct {
	// Bytes counts only the file's own.
	Bytes int64
	// OpenUnit reads a unit, whose size is given, from an offset before its end.
	OpenUnit func(unit int, size, offset int64) (io.ReadCloser, error)
}

// File is a file whose Policy has been checked.
type File struct {
	Policy Policy
	Groups []Group
}

// Open returns the content from an offset on. It opens each unit when it first needs it.
func (f File) Open(offset int64) io.ReadCloser { return &reader{File: f, offset: offset} }

// reader drops each group that it has passed, so offset is within the first.
type reader struct {
	File
	offset int64
	// units are the first group's data units that have been opened.
	units map[int]io.ReadCloser
	// lost says why each of that group's units that failed did.
	lost map[int]error
}

func (r *reader) Read(into []byte) (int, error) {
	for len(r.Groups) > 0 && r.offset >= r.Groups[0].Bytes {
		_ = r.Close()
		r.offset -= r.Groups[0].Bytes
		r.Groups = r.Groups[1:]
	}
	if len(r.Groups) == 0 {
		return 0, io.EOF
	}
	if r.units == nil {
		r.units = map[int]io.ReadCloser{}
		r.lost = map[int]error{}
	}
	cell := r.Policy.CellBytes
	unit := int(r.offset % r.Policy.stripeBytes() / cell)
	inUnit := r.offset/r.Policy.stripeBytes()*cell + r.offset%cell
	into = into[:min(int64(len(into)), cell-r.offset%cell, r.Groups[0].Bytes-r.offset)]
	// Each failure marks one more unit as lost, until too few are left to open this one.
	for {
		if r.units[unit] == nil {
			opened, err := r.openData(unit, inUnit)
			if err != nil {
				return 0, err
			}
			r.units[unit] = opened
		}
		n, err := r.units[unit].Read(into)
		if err == nil {
			r.offset += int64(n)
			return n, nil
		}
		_ = r.units[unit].Close()
		delete(r.units, unit)
	}
}

func (r *reader) openData(unit int, offset int64) (io.ReadCloser, error) {
	if r.lost[unit] != nil {
		return r.rebuild(unit, offset)
	}
	return r.stored(unit, offset), nil
}

func (r *reader) stored(unit int, offset int64) *storedUnit {
	group := r.Groups[0]
	return &storedUnit{group: group, unit: unit, size: r.Policy.unitBytes(unit, group.Bytes), offset: offset, lost: r.lost}
}

func (r *reader) Close() error {
	for _, unit := range r.units {
		_ = unit.Close() // What was read has been checked.
	}
	r.units = nil
	return nil
}

// storedUnit is a unit as its DataNode has it, followed by the zeros that the codecs assume.
// A read fills its buffer, or fails and marks the unit as lost.
type storedUnit struct {
	group        Group
	unit         int
	size, offset int64
	lost         map[int]error
	content      io.ReadCloser
}

func (u *storedUnit) Read(into []byte) (int, error) {
	stored := min(int64(len(into)), max(u.size-u.offset, 0))
	if err := u.fill(into[:stored]); err != nil {
		u.lost[u.unit] = err
		return 0, err
	}
	clear(into[stored:])
	u.offset += int64(len(into))
	return len(into), nil
}

func (u *storedUnit) fill(into []byte) error {
	if u.content == nil && len(into) > 0 {
		content, err := u.group.OpenUnit(u.unit, u.size, u.offset)
		if err != nil {
			return err
		}
		u.content = content
	}
	_, err := io.ReadFull(u.content, into)
	return err
}

func (u *storedUnit) Close() error {
	if u.content == nil {
		return nil
	}
	return u.content.Close()
}
