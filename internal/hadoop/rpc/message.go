package rpc

import (
	"errors"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message is an encoded protobuf message, built by appending fields. Every field
// that is appended is sent, zero or not: Hadoop tells absent from zero.
type Message []byte

// Int appends an int32, int64, uint64 or enum field.
func (m Message) Int(field protowire.Number, value int64) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

// Bool appends a bool field.
func (m Message) Bool(field protowire.Number, value bool) Message {
	return m.Int(field, int64(protowire.EncodeBool(value)))
}

// Float appends a float field.
func (m Message) Float(field protowire.Number, value float32) Message {
	return protowire.AppendFixed32(protowire.AppendTag(m, field, protowire.Fixed32Type), math.Float32bits(value))
}

// Bytes appends a bytes field or a nested message.
func (m Message) Bytes(field protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// Text appends a string field.
func (m Message) Text(field protowire.Number, value string) Message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m Message) signed(field protowire.Number, value int32) Message {
	return m.Int(field, int64(protowire.EncodeZigZag(int64(value))))
}

var errMalformed = errors.New("malformed protobuf message")

// Fields is a decoded message. Reading never fails: an absent field reads as its
// default, and Err reports afterwards whether the message, or any message read
// out of it, was malformed.
type Fields struct {
	fields []decodedField
	err    *error
}

type decodedField struct {
	number protowire.Number
	kind   protowire.Type
	varint uint64
	bytes  []byte
}

// Decode splits a message into its fields, which share data's memory.
func Decode(data []byte) Fields { return decode(data, new(error)) }

func decode(data []byte, err *error) Fields {
	f := Fields{err: err}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			*err = errMalformed
			break
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		field := decodedField{number: number, kind: kind}
		switch kind {
		case protowire.VarintType:
			field.varint, _ = protowire.ConsumeVarint(data[tagSize:])
		case protowire.BytesType:
			field.bytes, _ = protowire.ConsumeBytes(data[tagSize:])
		}
		f.fields = append(f.fields, field)
		data = data[size:]
	}
	return f
}

// Err reports whether anything read so far was malformed.
func (f Fields) Err() error { return *f.err }

func (f Fields) last(number protowire.Number, kind protowire.Type) (decodedField, bool) {
	for _, field := range slices.Backward(f.fields) {
		if field.number == number && field.kind == kind {
			return field, true
		}
	}
	return decodedField{}, false
}

// Int reads an integer, enum or bool field.
func (f Fields) Int(field protowire.Number) int64 { return f.IntOr(field, 0) }

// IntOr reads an integer field whose default is not zero.
func (f Fields) IntOr(field protowire.Number, absent int64) int64 {
	if found, ok := f.last(field, protowire.VarintType); ok {
		return int64(found.varint)
	}
	return absent
}

// Bytes reads a bytes field, or a nested message still encoded.
func (f Fields) Bytes(field protowire.Number) []byte {
	found, _ := f.last(field, protowire.BytesType)
	return found.bytes
}

// Text reads a string field.
func (f Fields) Text(field protowire.Number) string { return string(f.Bytes(field)) }

// Message reads a nested message.
func (f Fields) Message(field protowire.Number) Fields { return decode(f.Bytes(field), f.err) }

// Repeated reads a repeated bytes field, or nested messages still encoded.
func (f Fields) Repeated(field protowire.Number) [][]byte {
	var values [][]byte
	for _, found := range f.fields {
		if found.number == field && found.kind == protowire.BytesType {
			values = append(values, found.bytes)
		}
	}
	return values
}

// Messages reads a repeated nested message.
func (f Fields) Messages(field protowire.Number) []Fields {
	var messages []Fields
	for _, encoded := range f.Repeated(field) {
		messages = append(messages, decode(encoded, f.err))
	}
	return messages
}
