package protocol

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Peers lists the tasks that have a container, in rank order. It is the
// content of the file that HEDDLE_PEERS_FILE names.
type Peers struct {
	// Version is set by Files.
	Version      string `json:"version"`
	RestartCount int    `json:"restartCount"`
	Tasks        []Peer `json:"tasks"`
}

// Peer is one task's address.
type Peer struct {
	Role  string `json:"role"`
	Index int    `json:"index"`
	// Rank is that of the task's first process. It is absent for a task that takes no part in the runtime's rendezvous.
	Rank  *int             `json:"rank,omitempty"`
	Host  string           `json:"host"`
	IP    string           `json:"ip"`
	GPUs  []int            `json:"gpus"`
	Ports map[string][]int `json:"ports"`
}

// PeerFiles are what an executor writes for its task. Every executor fetches them,
// so the AM makes and compresses them once, and nobody parses them.
type PeerFiles struct {
	// Version follows from the content, so a new AM's list need not be fetched again.
	Version string
	// List is one line of JSON.
	List, Hosts []byte
}

// Files renders the peers.
func (p Peers) Files() PeerFiles {
	p.Version = ""
	if p.Tasks == nil {
		p.Tasks = []Peer{}
	}
	list, _ := json.Marshal(p) // It holds only strings and numbers.
	sum := sha256.Sum256(list)
	version := hex.EncodeToString(sum[:8])
	list = bytes.Replace(list, []byte(`"version":""`), []byte(`"version":"`+version+`"`), 1)
	return PeerFiles{Version: version, List: append(list, '\n'), Hosts: hostFile(p.Tasks)}
}

// hostFile lists hosts as Open MPI, Horovod and DeepSpeed read them. A slot is a
// GPU, or a task that has none. Where some tasks have ranks, only those count.
func hostFile(tasks []Peer) []byte {
	ranked := slices.ContainsFunc(tasks, func(task Peer) bool { return task.Rank != nil })
	var hosts []string
	slots := map[string]int{}
	for _, task := range tasks {
		if ranked && task.Rank == nil {
			continue
		}
		if slots[task.Host] == 0 {
			hosts = append(hosts, task.Host)
		}
		slots[task.Host] += max(len(task.GPUs), 1)
	}
	var text []byte
	for _, host := range hosts {
		text = fmt.Appendf(text, "%s slots=%d\n", host, slots[host])
	}
	return text
}

// Pack gives PeersPath's reply: the version's line, the list's and the hosts', in gzip.
func (f PeerFiles) Pack() Verbatim {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprintf(packer, "%s\n%s%s", f.Version, f.List, f.Hosts)
	packer.Close() // A buffer takes all.
	return packed.Bytes()
}

// UnpackPeers undoes Pack.
func UnpackPeers(packed Verbatim) (PeerFiles, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return PeerFiles{}, err
	}
	lines := bufio.NewReader(unpacker)
	version, versionErr := lines.ReadString('\n')
	list, listErr := lines.ReadBytes('\n')
	hosts, hostsErr := io.ReadAll(lines)
	return PeerFiles{strings.TrimSuffix(version, "\n"), list, hosts}, cmp.Or(versionErr, listErr, hostsErr)
}
