package fairscheduler

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// presentOnly matches the fields that both reports must have, but whose values
// differ. Hadoop sets allocation bounds in some resources and not in others, and
// shows a stale AM limit, a largest container that ignores the nodes, and no
// reserved GPUs.
var presentOnly = regexp.MustCompile(`/(minimumAllocation|maximumAllocation)$|/(amMaxResources|maxContainerAllocation)/|/reservedResources/.*/gpu/value$`)

// additions are the keys that Hadoop's report lacks. Admission reads them.
var additions = []string{"weight", "preempts", "queueAcls", "embedded"}

// compareReports works on the JSON, so that its shape is compared as well as its values.
func compareReports(t *testing.T, ours, hadoops []byte) {
	got, want := flatReport(t, ours), flatReport(t, hadoops)
	paths := slices.AppendSeq(slices.Collect(maps.Keys(got)), maps.Keys(want))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		bothHaveIt := got[path] != nil && want[path] != nil
		if got[path] != want[path] && (!bothHaveIt || !presentOnly.MatchString(path)) {
			t.Errorf("%s is %v, and on Hadoop %v", path, got[path], want[path])
		}
	}
}

// flatReport keys each value by its path, in which the items of a list go by name.
func flatReport(t *testing.T, report []byte) map[string]any {
	var document any
	must.Succeed(t, json.Unmarshal(report, &document))
	fields := map[string]any{}
	var flatten func(path string, value any)
	flatten = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				if !slices.Contains(additions, key) {
					flatten(path+"/"+key, inner)
				}
			}
			// Hadoop shows no GPUs in a parent's demand.
			if value["childQueues"] != nil {
				delete(fields, path+"/demandResources/resourceInformations/resourceInformation/yarn.io/gpu/value")
			}
		case []any:
			for _, item := range value {
				object := item.(map[string]any)
				flatten(fmt.Sprint(path, "/", cmp.Or(object["queueName"], object["name"])), item)
			}
		default:
			fields[path] = value
		}
	}
	flatten("", document)
	return fields
}

func TestAReportSurvivesJSON(t *testing.T) {
	s := newCluster(t, DefaultConfig(), useDRF+threeQueues, res(8192, 8, 2))
	s.submit("a", "qa", 3, oneGPU)
	s.OfferAll()
	data := must.Get(json.Marshal(s.Report()))(t)
	var decoded Report
	must.Succeed(t, json.Unmarshal(data, &decoded))
	must.Match(t, "report", decoded, s.Report())
	must.Match(t, "usage", decoded.Root().Used, Resource(res(4096, 2, 2)))
}

// UnmarshalJSON reads what MarshalJSON or Hadoop wrote.
func (r *Resource) UnmarshalJSON(data []byte) error {
	var in resourceJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*r = Resource{MemoryMB: in.Memory, VCores: in.VCores}
	for _, t := range in.Types.List {
		if t.Name == gpuTypeName {
			r.GPUs = t.Value
		}
	}
	return nil
}
