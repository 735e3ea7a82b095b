package framework

import (
	"encoding/json"
	"math"
	"reflect"
)

type jsonObject = map[string]any

// Schema returns a JSON Schema of the descriptor, for editors. It describes the
// plain spelling of each field, and so is stricter than Decode.
func Schema() []byte {
	schema := schemaOf(reflect.TypeFor[Descriptor](), &rule{doc: "A job for Heddle: its roles, their tasks and what they need."})
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	schema["title"] = "Heddle framework descriptor"
	schema["patternProperties"] = jsonObject{`^(x-|\$schema$)`: true}
	text, _ := json.MarshalIndent(schema, "", "  ") // maps, strings and numbers always encode
	return append(text, '\n')
}

func schemaOf(goType reflect.Type, rule *rule) jsonObject {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	schema, types := bareSchemaOf(goType, rule)
	if rule.nullable || rule.nullOmits {
		types = append(types, "null")
	}
	schema["type"] = types
	if len(types) == 1 {
		schema["type"] = types[0]
	}
	if rule.ignored {
		schema["description"] = "Stored, but has no effect."
	} else if rule.doc != "" {
		schema["description"] = rule.doc
	}
	return schema
}

func bareSchemaOf(goType reflect.Type, r *rule) (schema jsonObject, types []string) {
	switch goType {
	case reflect.TypeFor[PortDefinitions]():
		return mapSchema(goType.Elem(), &rule{keys: namePattern}), []string{"object"}
	case reflect.TypeFor[Secrets]():
		schema = mapSchema(goType.Elem(), r)
		schema["items"] = jsonObject{"type": "string"}
		return schema, []string{"object", "array"}
	case reflect.TypeFor[Secret]():
		return jsonObject{}, []string{"string", "number", "boolean"}
	case reflect.TypeFor[Processes]():
		return jsonObject{"minimum": 1, "maximum": maxProcesses, "pattern": "^" + perGPUWord + "$"}, []string{"integer", "string"}
	}
	switch goType.Kind() {
	case reflect.Struct:
		return structSchema(goType), []string{"object"}
	case reflect.Map:
		return mapSchema(goType.Elem(), r), []string{"object"}
	case reflect.Slice:
		return jsonObject{"items": schemaOf(goType.Elem(), r.element())}, []string{"array"}
	case reflect.String:
		return textSchema(r), []string{"string"}
	case reflect.Bool:
		return jsonObject{}, []string{"boolean"}
	}
	return integerSchema(r)
}

func structSchema(goType reflect.Type) jsonObject {
	shape := shapes[goType]
	defaults := reflect.Zero(goType)
	if shape.defaults != nil {
		defaults = reflect.ValueOf(shape.defaults())
	}
	properties := jsonObject{}
	schema := jsonObject{"properties": properties, "patternProperties": jsonObject{"^x-": true}, "additionalProperties": false}
	var required []string
	for _, field := range shape.fields {
		property := schemaOf(field.goType, &field.rule)
		properties[field.name] = property
		if value := defaults.Field(field.index); field.required {
			required = append(required, field.name)
		} else if !field.extension && value.Kind() != reflect.Struct {
			property["default"] = value.Interface()
		}
	}
	if required != nil {
		schema["required"] = required
	}
	return schema
}

func mapSchema(element reflect.Type, rule *rule) jsonObject {
	values := schemaOf(element, rule.element())
	if element.Kind() == reflect.String {
		values["type"] = []string{"string", "number", "boolean"}
	}
	schema := jsonObject{"propertyNames": jsonObject{"pattern": rule.keys.String()}, "additionalProperties": values}
	if rule.required {
		schema["minProperties"] = 1
	}
	return schema
}

func textSchema(rule *rule) jsonObject {
	switch {
	case rule.enum != nil:
		return jsonObject{"enum": rule.enum}
	case rule.freeText:
		return jsonObject{"maxLength": maxFreeTextLength}
	case rule.pattern != nil:
		return jsonObject{"pattern": rule.pattern.String()}
	}
	return jsonObject{}
}

func integerSchema(rule *rule) (jsonObject, []string) {
	schema, types := jsonObject{}, []string{"integer"}
	if rule.bounds != nil {
		schema["minimum"] = rule.bounds.least
		if rule.bounds.most != math.MaxInt64 {
			schema["maximum"] = rule.bounds.most
		}
	}
	if rule.megabytes {
		schema["pattern"] = `^([0-9]+|[0-9.]+ *[KMGTkmgt]i?[Bb]?)$`
		types = append(types, "string")
	}
	if rule.seconds {
		schema["pattern"] = timePattern
		types = []string{"number", "string"}
	}
	return schema, types
}
