package pystack

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
)

// What a process's memory says may be torn, or made up, so every length is bounded.
const (
	maxThreads        = 1024
	maxDepth          = 4096
	maxNameLength     = 4096
	maxLineTableBytes = 1 << 20
	maxStaticsBytes   = 4 << 20
	// frameBytes and codeBytes cover all the fields that are read.
	frameBytes, codeBytes = 128, 160
)

var errNoInterpreter = errors.New("its interpreter is starting or ending")

// code is what is kept of a code object.
type code struct {
	file, name string
	firstLine  int
	lineTable  []byte
}

// threads lists the addresses of the threads' states, the main thread's first.
func (p *Process) threads() ([]uint64, error) {
	interpreter := p.findInterpreter()
	var found []uint64
	for thread := p.memory.word(interpreter + p.layout.firstThread); len(found) < maxThreads && p.belongs(thread, interpreter); {
		found = append(found, thread)
		thread = p.memory.word(thread + p.layout.thread.next)
	}
	if len(found) == 0 {
		return nil, errNoInterpreter
	}
	slices.Reverse(found) // A new thread goes to the head of the list.
	return found, nil
}

func (p *Process) belongs(thread, interpreter uint64) bool {
	return thread != 0 && p.memory.word(thread+p.layout.thread.interpreter) == interpreter
}

// findInterpreter returns 0 if there is none. Before 3.7 no symbol names it, so it is searched
// for: a static variable points to it, and its first thread points back.
func (p *Process) findInterpreter() uint64 {
	if runtime := p.image.symbols[runtimeSymbol]; runtime != 0 {
		return p.memory.word(runtime + p.layout.mainInterpreter)
	}
	statics := p.memory.bytes(p.image.statics, min(p.image.staticsBytes, maxStaticsBytes))
	for ; len(statics) >= wordBytes; statics = statics[wordBytes:] {
		candidate := wordIn(statics, 0)
		if candidate == 0 || candidate%wordBytes != 0 {
			continue
		}
		// The nodes of any doubly linked list point to each other too, but lead to no frames.
		thread := p.memory.word(candidate + p.layout.firstThread)
		for range maxThreads {
			if !p.belongs(thread, candidate) {
				break
			}
			if frames, whole := p.walk(thread); whole && len(frames) > 0 {
				return candidate
			}
			thread = p.memory.word(thread + p.layout.thread.next)
		}
	}
	return 0
}

// walk returns a thread's frames, the outermost first, and whether they were read whole.
func (p *Process) walk(thread uint64) (frames []framework.Frame, whole bool) {
	p.memory.torn = false
	l, address := p.layout.frame, thread
	for _, offset := range p.layout.thread.frame {
		address = p.memory.word(address + offset)
	}
	for depth := 0; address != 0 && depth < maxDepth && !p.memory.torn; depth++ {
		frame := p.memory.bytes(address, frameBytes)
		address = wordIn(frame, l.caller)
		if l.owner != 0 && frame[l.owner] >= firstInternalOwner {
			continue
		}
		codeAddress := wordIn(frame, l.code) &^ 3 // From 3.14 on, the lowest bits are flags.
		// From 3.13 on, a frame that no source has stands between a class's caller and its __init__.
		if c := p.code(codeAddress); c.file != "__init__" {
			line := p.layout.lineAt(c.lineTable, c.firstLine, p.position(frame, codeAddress))
			frames = append(frames, framework.Frame{File: c.file, Line: line, Function: c.name})
		}
	}
	slices.Reverse(frames)
	return frames, !p.memory.torn
}

// position is the offset in bytes of the instruction that a frame is at.
func (p *Process) position(frame []byte, codeAddress uint64) int {
	l := &p.layout
	if l.frame.unit != 0 {
		return intIn(frame, l.frame.position) * l.frame.unit
	}
	bytecode := codeAddress + l.header + l.code.bytecode
	if l.frame.copyIndex != 0 {
		copies := p.memory.word(codeAddress + l.header + l.code.copies) // Their count comes first.
		bytecode = p.memory.word(copies + uint64(1+intIn(frame, l.frame.copyIndex))*wordBytes)
	}
	return int(wordIn(frame, l.frame.position) - bytecode)
}

func (p *Process) code(address uint64) *code {
	if known := p.codes[address]; known != nil {
		return known
	}
	l, object := p.layout.code, p.memory.bytes(address+p.layout.header, codeBytes)
	if wordIn(object, objectType) != p.image.symbols[codeTypeSymbol] {
		p.memory.torn = true
		return &code{}
	}
	c := &code{
		file: p.text(wordIn(object, l.file)), name: p.text(wordIn(object, l.name)),
		firstLine: intIn(object, l.firstLine), lineTable: p.bytesObject(wordIn(object, l.lineTable), maxLineTableBytes),
	}
	if !p.memory.torn {
		p.codes[address] = c
	}
	return c
}

func (p *Process) bytesObject(address, limit uint64) []byte {
	address += p.layout.header
	return p.memory.bytes(address+p.layout.bytesText, min(p.memory.word(address+objectSize), limit))
}

func (p *Process) text(address uint64) string {
	l := &p.layout
	if l.major == 2 {
		return string(p.bytesObject(address, maxNameLength))
	}
	address += l.header
	head := p.memory.bytes(address, stringFlags+4)
	length, flags := min(wordIn(head, objectSize), maxNameLength), intIn(head, stringFlags)>>l.kindBit
	width, compact, ascii := flags&7, flags&8 != 0, flags&16 != 0
	switch {
	case !compact, width != 1 && width != 2 && width != 4:
		return "?" // An instance of a subclass of str keeps its characters elsewhere.
	case ascii:
		return string(p.memory.bytes(address+l.asciiText, length))
	}
	var text strings.Builder
	for character := range slices.Chunk(p.memory.bytes(address+l.wideText, length*uint64(width)), width) {
		var padded [4]byte
		copy(padded[:], character)
		text.WriteRune(rune(binary.LittleEndian.Uint32(padded[:])))
	}
	return text.String()
}
