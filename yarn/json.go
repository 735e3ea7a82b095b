package yarn

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// This file absorbs the ways in which Hadoop's JSON differs between releases
// and between routes.

// gpuResource is YARN's name for GPUs.
const gpuResource = "yarn.io/gpu"

// list is an array, a lone element, or nothing (null, "" or {}). It appends,
// because some routes repeat the key instead.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	if isNothing(data) {
		return nil
	}
	if data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	var items []T
	err := json.Unmarshal(data, &items)
	*l = append(*l, items...)
	return err
}

// boxed is a list inside an object that holds nothing else: {"app": [...]}.
type boxed[T any] []T

func (b *boxed[T]) UnmarshalJSON(data []byte) error {
	items := (*list[T])(b)
	if data[0] != '{' {
		return items.UnmarshalJSON(data)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		if _, err := decoder.Token(); err != nil {
			return err
		}
		if err := decoder.Decode(items); err != nil {
			return err
		}
	}
	return nil
}

func isNothing(data []byte) bool {
	if data[0] == '{' {
		return len(bytes.TrimSpace(data[1:len(data)-1])) == 0
	}
	return string(data) == "null" || string(data) == `""`
}

// decimal is a number, quoted or not. NaN and the infinities read as 0.
type decimal float64

func (d *decimal) UnmarshalJSON(data []byte) error {
	if isNothing(data) {
		return nil
	}
	f, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64)
	if err != nil {
		return fmt.Errorf("%.40s is not a number", data)
	}
	if !math.IsNaN(f) && !math.IsInf(f, 0) {
		*d = decimal(f)
	}
	return nil
}

// integer is a whole number, quoted or not.
type integer int64

func (i *integer) UnmarshalJSON(data []byte) error {
	if n, err := strconv.ParseInt(string(bytes.Trim(data, `"`)), 10, 64); err == nil {
		*i = integer(n)
		return nil
	}
	var d decimal
	err := d.UnmarshalJSON(data)
	*i = integer(max(min(d, 1<<62), -1<<62))
	return err
}

// entries is a map as Hadoop writes and reads it.
type entries[V any] struct {
	Entry list[entry[V]] `json:"entry"`
}

type entry[V any] struct {
	Key   string `json:"key"`
	Value V      `json:"value"`
}

type resourceJSON struct {
	Memory               integer
	VCores               integer
	ResourceInformations boxed[struct {
		Name  string
		Value integer
	}]
}

func (r resourceJSON) resource() Resource {
	resource := Resource{MemoryMB: int64(r.Memory), VCores: int64(r.VCores)}
	for _, information := range r.ResourceInformations {
		if information.Name == gpuResource {
			resource.GPUs = int64(information.Value)
		}
	}
	return resource
}

func convert[From, To any](from []From, f func(From) To) []To {
	var to []To
	for _, item := range from {
		to = append(to, f(item))
	}
	return to
}
