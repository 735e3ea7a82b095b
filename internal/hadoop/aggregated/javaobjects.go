package aggregated

import "fmt"

// The tags of Java's object serialization that an IFile's index has.
const (
	javaMagic = 0xaced0005

	tagNull      = 0x70
	tagReference = 0x71
	tagClass     = 0x72
	tagObject    = 0x73
	tagString    = 0x74
	tagData      = 0x77
	tagEnd       = 0x78
	tagEnum      = 0x7e

	firstHandle = 0x7e0000
	// writesMore is the flag of a class, such as a list, that writes more than its fields.
	writesMore = 1
	maxDepth   = 32
)

// primitiveBytes is the length of each type of field that is not an object.
var primitiveBytes = map[int64]int64{'B': 1, 'Z': 1, 'C': 2, 'S': 2, 'I': 4, 'F': 4, 'J': 8, 'D': 8}

type javaClass struct {
	flags  int64
	fields []javaField
	parent *javaClass
}

type javaField struct {
	kind int64
	name string
}

// javaObject holds an object's fields that are numbers or strings.
type javaObject map[string]any

func fieldOf[T any](object javaObject, name string) T {
	value, _ := object[name].(T)
	return value
}

// endOfValues ends what a class has written beyond its fields.
type endOfValues struct{}

// javaReader walks serialized objects. It builds no graph of them, and shows each to visit instead.
type javaReader struct {
	*decoder
	visit func(javaObject)
	// handles holds what later references may mean. Only strings and classes are kept.
	handles []any
	depth   int
}

func readJavaObjects(d *decoder, visit func(javaObject)) {
	if d.extend(0, 4) != javaMagic {
		d.fail(errUnknownFormat)
	}
	(&javaReader{decoder: d, visit: visit}).value()
}

// value returns a string, a *javaClass, endOfValues, or nil for anything else.
func (r *javaReader) value() any {
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxDepth || len(r.handles) > maxEntries {
		r.fail(errUnknownFormat)
	}
	switch tag := r.extend(0, 1); {
	case r.err != nil, tag == tagEnd:
		return endOfValues{}
	case tag == tagNull:
	case tag == tagData:
		r.skip(r.extend(0, 1))
	case tag == tagReference:
		return r.referent(r.extend(0, 4) - firstHandle)
	case tag == tagString:
		text := r.javaText()
		r.handles = append(r.handles, text)
		return text
	case tag == tagClass:
		return r.class()
	case tag == tagEnum:
		r.value()
		r.handles = append(r.handles, nil)
		r.value()
	case tag == tagObject:
		r.object()
	default:
		r.fail(fmt.Errorf("%w: its index has the tag %#x", errUnknownFormat, tag))
	}
	return nil
}

func (r *javaReader) referent(handle int64) any {
	if handle < 0 || handle >= int64(len(r.handles)) {
		r.fail(errUnknownFormat)
		return nil
	}
	return r.handles[handle]
}

// class gives its handle a meaning only at the end, so that no class can be its own ancestor.
func (r *javaReader) class() *javaClass {
	r.javaText() // The name.
	r.skip(8)    // The version.
	handle := len(r.handles)
	r.handles = append(r.handles, nil)
	class := &javaClass{flags: r.extend(0, 1)}
	for n := r.extend(0, 2); n > 0 && r.err == nil; n-- {
		field := javaField{kind: r.extend(0, 1), name: r.javaText()}
		if primitiveBytes[field.kind] == 0 {
			r.value() // The name of its type.
		}
		class.fields = append(class.fields, field)
	}
	r.valuesToEnd()
	class.parent, _ = r.value().(*javaClass)
	r.handles[handle] = class
	return class
}

func (r *javaReader) object() {
	class, _ := r.value().(*javaClass)
	r.handles = append(r.handles, nil)
	object := javaObject{}
	r.fields(class, object, maxDepth)
	r.visit(object)
}

func (r *javaReader) fields(class *javaClass, into javaObject, generations int) {
	if generations == 0 {
		r.fail(errUnknownFormat)
	}
	if class == nil || r.err != nil {
		return
	}
	r.fields(class.parent, into, generations-1)
	for _, field := range class.fields {
		if size := primitiveBytes[field.kind]; size > 0 {
			into[field.name] = r.extend(0, size)
		} else {
			into[field.name] = r.value()
		}
	}
	if class.flags&writesMore != 0 {
		r.valuesToEnd()
	}
}

func (r *javaReader) valuesToEnd() {
	for r.value() != (endOfValues{}) { //nolint:revive // Reading them visits them.
	}
}
