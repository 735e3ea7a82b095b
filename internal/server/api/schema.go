package api

import (
	"cmp"
	"encoding"
	"path"
	"reflect"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
)

var taskStates = []framework.TaskState{
	framework.TaskWaiting, framework.ContainerRequested, framework.ContainerAllocated, framework.ContainerLaunched,
	framework.ContainerRunning, framework.ContainerCompleted, framework.TaskCompleted,
}

// fixedSchemas are those of the types that say more, or other, than their Go shape.
var fixedSchemas = map[reflect.Type]object{
	reflect.TypeFor[framework.State]():         {"type": "string", "enum": service.States},
	reflect.TypeFor[framework.TaskState]():     {"type": "string", "enum": taskStates},
	reflect.TypeFor[framework.ExecutionType](): {"type": "string", "enum": []framework.ExecutionType{framework.Start, framework.Stop}},
	reflect.TypeFor[framework.GPUSet]():        {"type": "integer", "format": "int64", "description": "A bit mask of GPU indexes."},
	reflect.TypeFor[framework.Processes]():     {"type": []string{"integer", "string"}, "description": "A number, or gpu."},
	reflect.TypeFor[framework.PortDefinitions](): {"type": "object", "additionalProperties": object{
		"type": "object", "properties": object{"start": object{"type": "integer"}, "count": object{"type": "integer"}},
	}},
}

// schemas derives JSON Schemas from Go types, and collects those of structs by name.
type schemas map[string]object

// content describes a body of the given type or media type, or is nil if there is none.
func (s schemas) content(t reflect.Type, media string) object {
	switch {
	case t != nil:
		return object{jsonType: object{"schema": s.of(t)}}
	case media != "":
		return object{media: object{}}
	}
	return nil
}

func (s schemas) of(t reflect.Type) object {
	if schema, fixed := fixedSchemas[t]; fixed {
		return schema
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return object{"anyOf": []object{s.of(t.Elem()), {"type": "null"}}}
	case kind == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return object{"type": "integer"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.Slice:
		return object{"type": []string{"array", "null"}, "items": s.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": s.of(t.Elem())}
	case kind == reflect.Struct:
		return s.reference(t)
	}
	return object{}
}

func (s schemas) reference(t reflect.Type) object {
	name := path.Base(t.PkgPath()) + "." + t.Name()
	if s[name] == nil {
		properties := object{}
		// The name is taken before the fields are read, since a type may hold itself.
		s[name] = object{"type": "object", "properties": properties}
		for _, field := range reflect.VisibleFields(t) {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.IsExported() && !field.Anonymous && key != "-" {
				properties[cmp.Or(key, field.Name)] = s.of(field.Type)
			}
		}
	}
	return object{"$ref": "#/components/schemas/" + name}
}
