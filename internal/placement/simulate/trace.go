package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/selection"
)

var (
	nameColumn     = column{"sn", "name", "node"}
	cpuColumn      = column{"cpu_milli"}
	memoryColumn   = column{"memory_mib", "memory_mb"}
	nodeGPUsColumn = column{"gpu", "gpus", "num_gpu"}
	modelColumn    = column{"model", "gpu_type"}
	podGPUsColumn  = column{"num_gpu", "gpus"}
	gpuShareColumn = column{"gpu_milli"}
	gpuSpecColumn  = column{"gpu_spec"}
)

// Pod is one task of a trace.
type Pod struct {
	MilliCPU int64
	MemoryMB int64
	// GPUs counts a share of one as a whole.
	GPUs int
	// Models are the acceptable GPU models. Empty means any.
	Models []string
}

// Request is what the selector is asked for the pod.
func (p Pod) Request() selection.Request {
	return selection.Request{MilliCPU: p.MilliCPU, MemoryMB: p.MemoryMB, GPUs: p.GPUs, GPUTypes: p.Models}
}

// Trace is a cluster of empty nodes and the pods that arrive at it.
type Trace struct {
	Nodes []selection.Node
	Pods  []Pod
}

// LoadTrace reads a node list and a pod list.
func LoadTrace(nodesPath, podsPath string) (Trace, error) {
	nodes, nodesErr := readFile(nodesPath, ReadNodes)
	pods, podsErr := readFile(podsPath, ReadPods)
	return Trace{Nodes: nodes, Pods: pods}, errors.Join(nodesErr, podsErr)
}

func readFile[T any](path string, read func(io.Reader) ([]T, error)) ([]T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return records, nil
}

// ReadNodes reads a CSV file with the column gpu and, optionally, sn, cpu_milli,
// memory_mib and model. Without a column for CPU or memory, that is no limit.
func ReadNodes(r io.Reader) ([]selection.Node, error) {
	var nodes []selection.Node
	lines := map[string]int{}
	err := readTable(r, nodeGPUsColumn, func(r *row) {
		if r.has(gpuShareColumn) || r.has(gpuSpecColumn) {
			r.fail("this is a list of pods, not of nodes")
		}
		node := selection.Node{
			Name:          cmp.Or(r.text(nameColumn), fmt.Sprintf("line %d", r.line)),
			GPUType:       r.text(modelColumn),
			TotalMilliCPU: capacity(r, cpuColumn),
			TotalMemoryMB: capacity(r, memoryColumn),
			TotalGPUs:     int(r.number(nodeGPUsColumn, framework.MaxGPUs)),
		}
		if first, repeated := lines[node.Name]; repeated {
			r.fail("node %.40q is on line %d too", node.Name, first)
		}
		lines[node.Name] = r.line
		nodes = append(nodes, node.Emptied())
	})
	if err == nil && len(nodes) == 0 {
		err = errors.New("the file lists no node")
	}
	return nodes, err
}

func capacity(r *row, c column) int64 {
	const unlimited = 1 << 60
	if !r.has(c) {
		return unlimited
	}
	return r.number(c, maxAmount)
}

// ReadPods reads a CSV file with the column num_gpu and, optionally, cpu_milli,
// memory_mib, gpu_milli and gpu_spec (models separated by "|").
func ReadPods(r io.Reader) ([]Pod, error) {
	var pods []Pod
	err := readTable(r, podGPUsColumn, func(r *row) {
		pod := Pod{
			MilliCPU: r.number(cpuColumn, maxAmount),
			MemoryMB: r.number(memoryColumn, maxAmount),
			GPUs:     int(r.number(podGPUsColumn, maxAmount)),
			Models:   splitModels(r.text(gpuSpecColumn)),
		}
		if pod.GPUs == 0 && r.text(gpuShareColumn) != "" && r.number(gpuShareColumn, maxAmount) > 0 {
			pod.GPUs = 1
		}
		pods = append(pods, pod)
	})
	if err == nil && len(pods) == 0 {
		err = errors.New("the file lists no pod")
	}
	return pods, err
}

func splitModels(spec string) []string {
	models := strings.FieldsFunc(spec, func(c rune) bool { return c == '|' || c == ',' })
	for i, model := range models {
		models[i] = strings.TrimSpace(model)
	}
	return models
}
