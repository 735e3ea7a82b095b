package api

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

const openAPIPath = "/v1/openapi.json"

// object is a JSON object of the OpenAPI document.
type object = map[string]any

func (a *API) getOpenAPI(*call) (object, error) {
	types, paths := schemas{}, map[string]object{}
	for _, route := range a.routes {
		path := strings.Replace(route.path, "...}", "}", 1)
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(route.method)] = route.operation(types)
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title":       "Heddle",
			"version":     a.config.Info.Version,
			"description": "Launches and supervises multi-role jobs on YARN. Timestamps are epoch milliseconds.",
		},
		"paths": paths,
		"components": object{
			"schemas": types,
			"securitySchemes": object{
				"token":     object{"type": "http", "scheme": "bearer", "description": "The server's token or a personal one, under --auth token."},
				"userName":  object{"type": "apiKey", "in": "header", "name": "UserName", "description": "Trusted under --auth header."},
				"container": object{"type": "http", "scheme": "bearer", "description": "Derived from a container's secret."},
			},
		},
	}, nil
}

func (a *API) getDescriptorSchema(c *call) error {
	c.sendBytes(jsonType, framework.Schema())
	return nil
}

func (r *route) operation(types schemas) object {
	success := object{"description": http.StatusText(r.status)}
	if content := types.content(r.action.reply, r.action.replyMedia); content != nil {
		success["content"] = content
	}
	operation := object{
		"summary":     r.summary,
		"description": "Open to " + r.access.String() + ".",
		"security":    r.access.security(),
		"parameters":  r.parameters(),
		"responses": object{
			strconv.Itoa(r.status): success,
			"default":              object{"description": "A refusal", "content": types.content(reflect.TypeFor[client.Error](), "")},
		},
	}
	if content := types.content(r.action.body, r.action.bodyMedia); content != nil {
		operation["requestBody"] = object{"required": true, "content": content}
	}
	return operation
}

func (r *route) parameters() []object {
	parameters := []object{}
	for pattern := range strings.SplitSeq(r.path, "/") {
		if variable, ok := variableOf(pattern); ok {
			parameters = append(parameters, object{"in": "path", "name": variable, "required": true, "schema": object{"type": "string"}})
		}
	}
	for _, p := range r.query {
		parameters = append(parameters, object{"in": "query", "name": p.key, "description": p.meaning, "explode": false, "schema": p.schema})
	}
	return parameters
}

func (a access) security() []object {
	switch a {
	case anyone:
		return []object{}
	case containers:
		return []object{{"container": []string{}}}
	default:
		return []object{{"token": []string{}}, {"userName": []string{}}}
	}
}
