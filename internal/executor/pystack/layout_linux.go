package pystack

import (
	"fmt"
	"slices"
)

// layout has the offsets of the fields that are read, on a 64-bit little-endian machine. They come
// from offsetof on each version's headers, and do not change within a minor version.
type layout struct {
	major, minor int
	// marker is a symbol that this version is the first to export. It tells apart those
	// that have no Py_Version.
	marker string

	// mainInterpreter is in _PyRuntime, and firstThread in the interpreter. From 3.13 on, the
	// process itself tells both.
	mainInterpreter, firstThread uint64
	thread                       threadLayout
	frame                        frameLayout
	code                         codeLayout
	lineAt                       func(table []byte, first, offset int) int
	// asciiText and wideText are where a compact string's characters begin.
	asciiText, wideText uint64
	bytesText           uint64

	// header is how much longer than usual each object's header is.
	header uint64
	// kindBit is where a string's flags have its width, which "compact" and "ascii" follow.
	kindBit uint
}

type threadLayout struct {
	next, interpreter uint64
	// frame is the way to the innermost frame, with an offset for each pointer on it.
	frame []uint64
}

type frameLayout struct {
	caller, code uint64
	// position counts units from the start of the bytecode, or with no unit is an address in it.
	position uint64
	unit     int
	// owner, unless 0, tells the interpreter's own frames from Python's.
	owner uint64
	// copyIndex, unless 0, says which thread's copy of the bytecode the frame runs.
	copyIndex uint64
}

type codeLayout struct {
	file, name, firstLine, lineTable uint64
	bytecode, copies                 uint64
}

// layouts has the newest first.
var layouts = []layout{
	{
		major: 3, minor: 15, thread: threadLayout{8, 16, []uint64{72}}, frame: frameLayout{caller: 8, position: 56, owner: 74},
		code: codeLayout{112, 120, 68, 136, 208, 0}, lineAt: lineInLocations, asciiText: 40, wideText: 56,
	},
	{
		major: 3, minor: 14, thread: threadLayout{8, 16, []uint64{72}}, frame: frameLayout{caller: 8, position: 56, owner: 74},
		code: codeLayout{112, 120, 68, 136, 208, 0}, lineAt: lineInLocations, asciiText: 40, wideText: 56,
	},
	{
		major: 3, minor: 13, thread: threadLayout{8, 16, []uint64{72}}, frame: frameLayout{caller: 8, position: 56, owner: 70},
		code: codeLayout{112, 120, 68, 136, 200, 0}, lineAt: lineInLocations, asciiText: 40, wideText: 56,
	},
	{
		major: 3, minor: 12, mainInterpreter: 48, firstThread: 72,
		thread: threadLayout{8, 16, []uint64{56, 0}}, frame: frameLayout{caller: 8, position: 56, owner: 70},
		code: codeLayout{112, 120, 68, 136, 192, 0}, lineAt: lineInLocations, asciiText: 40, wideText: 56,
	},
	{
		major: 3, minor: 11, mainInterpreter: 48, firstThread: 16,
		thread: threadLayout{8, 16, []uint64{56, 8}}, frame: frameLayout{caller: 48, code: 32, position: 56},
		code: codeLayout{112, 120, 72, 136, 184, 0}, lineAt: lineInLocations, asciiText: 48, wideText: 72,
	},
	{
		major: 3, minor: 10, marker: "PyCodec_Unregister", mainInterpreter: 40, firstThread: 8,
		thread: threadLayout{8, 16, []uint64{24}}, frame: frameLayout{caller: 24, code: 32, position: 96, unit: 2},
		code: codeLayout{104, 112, 40, 120, 0, 0}, lineAt: lineInRanges, asciiText: 48, wideText: 72,
	},
	{ // 3.9 is the same.
		major: 3, minor: 8, marker: "PyConfig_Read", mainInterpreter: 40, firstThread: 8,
		thread: threadLayout{8, 16, []uint64{24}}, frame: frameLayout{caller: 24, code: 32, position: 104, unit: 1},
		code: codeLayout{104, 112, 40, 120, 0, 0}, lineAt: lineInSteps[int8], asciiText: 48, wideText: 72,
	},
	{
		major: 3, minor: 7, marker: runtimeSymbol, mainInterpreter: 32, firstThread: 8,
		thread: threadLayout{8, 16, []uint64{24}}, frame: frameLayout{caller: 24, code: 32, position: 104, unit: 1},
		code: codeLayout{96, 104, 36, 112, 0, 0}, lineAt: lineInSteps[int8], asciiText: 48, wideText: 72,
	},
	{
		major: 3, minor: 6, marker: "PyOS_FSPath", firstThread: 8,
		thread: threadLayout{8, 16, []uint64{24}}, frame: frameLayout{caller: 24, code: 32, position: 120, unit: 1},
		code: codeLayout{96, 104, 36, 112, 0, 0}, lineAt: lineInSteps[int8], asciiText: 48, wideText: 72,
	},
	{
		major: 2, minor: 7, marker: "PyString_FromString", firstThread: 8,
		thread: threadLayout{0, 8, []uint64{16}}, frame: frameLayout{caller: 24, code: 32, position: 120, unit: 1},
		code: codeLayout{80, 88, 96, 104, 0, 0}, lineAt: lineInSteps[uint8], bytesText: 36,
	},
}

// The offsets that all versions share.
const (
	// The type and the size are in an object's header, and a string's flags follow.
	objectType, objectSize, stringFlags = 8, 16, 32
	usualBytesText, usualKindBit        = 32, 2
	// firstInternalOwner is the lowest of the owners whose frames are the interpreter's own.
	firstInternalOwner = 3
	// These are in _Py_DebugOffsets, with which _PyRuntime begins from 3.13 on.
	toldFreeThreaded, toldInterpreters, toldFirstThread = 16, 40, 72
)

func (p *Process) chooseLayout() error {
	known := slices.IndexFunc(layouts, func(l layout) bool { return p.image.symbols[l.marker] != 0 })
	name := "an old Python"
	if address := p.image.symbols[versionSymbol]; address != 0 {
		version := p.memory.bytes(address, 4)
		major, minor := int(version[3]), int(version[2])
		known = slices.IndexFunc(layouts, func(l layout) bool { return l.major == major && l.minor == minor })
		name = fmt.Sprintf("Python %d.%d", major, minor)
	}
	if known < 0 {
		return fmt.Errorf("it runs %s, and Heddle reads 2.7 and 3.6 to 3.%d", name, layouts[0].minor)
	}
	p.layout = layouts[known]
	l := &p.layout
	l.kindBit = usualKindBit
	if l.bytesText == 0 {
		l.bytesText = usualBytesText
	}
	if l.firstThread != 0 {
		return nil
	}
	runtime := p.image.symbols[runtimeSymbol]
	l.mainInterpreter = p.memory.word(runtime+toldInterpreters) + wordBytes // It follows the head of the list.
	l.firstThread = p.memory.word(runtime + toldFirstThread)
	if p.memory.word(runtime+toldFreeThreaded) != 0 {
		l.dropGIL()
	}
	return nil
}

// dropGIL makes a layout that of the version's free-threaded build.
func (l *layout) dropGIL() {
	l.header = 16
	if l.minor < 14 {
		return
	}
	l.kindBit = 8
	l.frame.copyIndex = 72
	l.frame.owner += 4
	l.code.copies = l.code.bytecode
	l.code.bytecode += wordBytes
}
