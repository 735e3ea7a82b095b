package framework

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// PortDefinition asks for Count ports under a label: from Start on, or any
// ports if Start is 0.
type PortDefinition struct {
	Label string `json:"-"`
	Start int    `json:"start"`
	Count int    `json:"count"`
}

// PortDefinitions are a task's ports in descriptor order, which decides the
// label that each dynamic port gets. In JSON they are an object keyed by label.
type PortDefinitions []PortDefinition

// Fixed is the set of ports that are named outright.
func (defs PortDefinitions) Fixed() PortSet {
	var ranges []PortRange
	for _, def := range defs {
		if def.Start > 0 {
			ranges = append(ranges, PortRange{def.Start, def.Start + def.Count - 1})
		}
	}
	return PortsIn(ranges...)
}

// DynamicCount is the number of ports that are left to Heddle.
func (defs PortDefinitions) DynamicCount() int {
	count := 0
	for _, def := range defs {
		if def.Start == 0 {
			count += def.Count
		}
	}
	return count
}

// Assign deals a task's ports to the labels: fixed labels first, then dynamic
// ones, which take the remaining ports in ascending order.
func (defs PortDefinitions) Assign(ports PortSet) LabelledPorts {
	var fixed, dynamic LabelledPorts
	spare := ports.Without(defs.Fixed()).Ports()
	for _, def := range defs {
		if def.Start > 0 {
			fixed = append(fixed, PortGroup{def.Label, PortDefinitions{def}.Fixed().Ports()})
			continue
		}
		count := min(def.Count, len(spare))
		dynamic = append(dynamic, PortGroup{def.Label, spare[:count]})
		spare = spare[count:]
	}
	return append(fixed, dynamic...)
}

// MarshalJSON writes an object whose keys keep their order.
func (defs PortDefinitions) MarshalJSON() ([]byte, error) {
	members := make([]string, len(defs))
	for i, def := range defs {
		label, _ := json.Marshal(def.Label) // a string always encodes
		members[i] = fmt.Sprintf(`%s:{"start":%d,"count":%d}`, label, def.Start, def.Count)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (defs *PortDefinitions) UnmarshalJSON(data []byte) error {
	*defs = nil
	decoder := json.NewDecoder(bytes.NewReader(data))
	opening, err := decoder.Token()
	if err != nil || opening == nil {
		return err
	}
	if opening != json.Delim('{') {
		return fmt.Errorf("portDefinitions is %v, not an object", opening)
	}
	for decoder.More() {
		label, err := decoder.Token()
		if err != nil {
			return err
		}
		def := PortDefinition{Label: fmt.Sprint(label)}
		if err := decoder.Decode(&def); err != nil {
			return err
		}
		*defs = append(*defs, def)
	}
	return nil
}

// PortGroup is the ports that one label got.
type PortGroup struct {
	Label string
	Ports []int
}

// LabelledPorts are the ports of one task.
type LabelledPorts []PortGroup

// String is the value of CONTAINER_PORTS: "a:80,81;b:4000;".
func (groups LabelledPorts) String() string {
	var text strings.Builder
	for _, group := range groups {
		text.WriteString(group.Label + ":" + joinInts(group.Ports) + ";")
	}
	return text.String()
}
