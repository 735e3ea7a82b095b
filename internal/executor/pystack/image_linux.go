package pystack

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

const (
	codeTypeSymbol = "PyCode_Type"
	runtimeSymbol  = "_PyRuntime"
	versionSymbol  = "Py_Version"
	environSymbol  = "environ"
)

// ErrNotPython is for a process that has no CPython in it.
var ErrNotPython = errors.New("it is not Python")

// image is a program or library. Its addresses count from its start, until it is placed.
type image struct {
	symbols map[string]uint64
	// statics is the part that holds variables with no initial value.
	statics, staticsBytes uint64
}

func readImage(name string) (image, error) {
	file, err := elf.Open(name)
	if err != nil {
		return image{}, err
	}
	defer file.Close()
	im := image{symbols: map[string]uint64{}}
	first := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_LOAD })
	if first < 0 || file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB {
		return im, nil
	}
	start := file.Progs[first].Vaddr - file.Progs[first].Off
	symbols, _ := file.DynamicSymbols() // A static program has none.
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && isWanted(symbol.Name) {
			im.symbols[symbol.Name] = symbol.Value - start
		}
	}
	if statics := file.Section(".bss"); statics != nil {
		im.statics = statics.Addr - start
		im.staticsBytes = statics.Size
	}
	return im, nil
}

func isWanted(symbol string) bool {
	return slices.Contains([]string{codeTypeSymbol, versionSymbol, environSymbol}, symbol) ||
		symbol != "" && slices.ContainsFunc(layouts, func(l layout) bool { return l.marker == symbol })
}

func (im image) placedAt(start uint64) image {
	placed := image{symbols: map[string]uint64{}, statics: start + im.statics, staticsBytes: im.staticsBytes}
	for name, offset := range im.symbols {
		placed.symbols[name] = start + offset
	}
	return placed
}

// Opener opens processes, and reads each program and library once. It is safe for concurrent use.
type Opener struct{ images sync.Map }

// Process is an open Python process. It is not safe for concurrent use.
type Process struct {
	file   *os.File
	memory memory
	// image has the interpreter, and environ is the address of the C library's variable, or 0.
	image   image
	environ uint64
	layout  layout
	codes   map[uint64]*code
}

// Open needs the right to trace the process, which by default its ancestors of the same user have.
// Its error is a clause about the process.
func (o *Opener) Open(pid int) (*Process, error) {
	p := &Process{codes: map[uint64]*code{}}
	err := o.findImages(pid, p)
	if err == nil {
		p.file, err = os.Open(procPath(pid, "mem"))
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("the node does not let its memory be read")
	}
	if err != nil {
		return nil, err
	}
	p.memory.ReaderAt = p.file
	if err := p.chooseLayout(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close lets go of the process.
func (p *Process) Close() { p.file.Close() }

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// findImages takes each symbol from the first image that has it, as the dynamic linker does.
func (o *Opener) findImages(pid int, p *Process) error {
	program, err := os.Readlink(procPath(pid, "exe"))
	if err != nil {
		return err
	}
	mappings, err := readMappings(pid)
	if err != nil {
		return err
	}
	missing := ErrNotPython
	for _, prefix := range []string{program, "libpython", "libc.so", "libc-", "ld-musl"} {
		at := slices.IndexFunc(mappings, func(m mapping) bool { return m.path == prefix || strings.HasPrefix(path.Base(m.path), prefix) })
		if at < 0 {
			continue
		}
		file := procPath(pid, "root"+mappings[at].path)
		if prefix == program {
			file = procPath(pid, "exe") // This leads to it even once it is deleted.
		}
		im, err := o.image(mappings[at].identity, file)
		if err != nil && prefix == "libpython" {
			missing = fmt.Errorf("its Python library cannot be opened: %s", path.Base(mappings[at].path))
		}
		im = im.placedAt(mappings[at].start)
		if p.environ == 0 {
			p.environ = im.symbols[environSymbol]
		}
		if p.image.symbols == nil && im.symbols[codeTypeSymbol] != 0 {
			p.image = im
		}
	}
	if p.image.symbols == nil {
		return missing
	}
	return nil
}

func (o *Opener) image(identity, file string) (image, error) {
	read, _ := o.images.LoadOrStore(identity, sync.OnceValues(func() (image, error) { return readImage(file) }))
	return read.(func() (image, error))()
}

// mapping is the start of a file in a process's memory.
type mapping struct {
	start          uint64
	identity, path string
}

func readMappings(pid int) ([]mapping, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	all, err := process.ProcMaps()
	var starts []mapping
	for _, m := range all {
		if m.Offset == 0 && m.Inode != 0 {
			starts = append(starts, mapping{uint64(m.StartAddr), fmt.Sprint(m.Dev, m.Inode, m.Pathname), m.Pathname})
		}
	}
	return starts, err
}

// Variables returns the process's present variables, those that it has set itself included.
// Long values are cut.
func (p *Process) Variables() map[string]string {
	const maxVariables, maxEntryBytes = 4096, 64
	variables := map[string]string{}
	list := p.memory.word(p.environ)
	for i := range uint64(maxVariables) {
		address := p.memory.word(list + i*wordBytes)
		if address == 0 {
			break
		}
		entry, _, _ := bytes.Cut(p.memory.bytes(address, maxEntryBytes), []byte{0})
		name, value, _ := strings.Cut(string(entry), "=")
		variables[name] = value
	}
	return variables
}
