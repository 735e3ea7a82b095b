package yarn

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

// This file decodes the replies of YARN's two protocols. The numbers are the
// field numbers of Hadoop's messages.

type fields = rpc.Fields

// exitUnknown is the exit status of a container that has none.
const exitUnknown = -1000

var nodeStates = map[int64]NodeState{
	1: NodeNew, 2: NodeRunning, 3: NodeUnhealthy, 4: NodeDecommissioned,
	5: NodeLost, 6: NodeRebooted, 7: NodeDecommissioning, 8: NodeShutdown,
}

// grantedTokens are the tokens in a reply, which stay inside the Master.
type grantedTokens struct {
	// master is set while the RM rolls its key.
	master credentials.Token
	// nodes are by host:port, and containers, still encoded, by id.
	nodes      map[string]credentials.Token
	containers map[string][]byte
}

func decodeRegistration(reply fields) (Registration, grantedTokens) {
	return Registration{
		Queue:      reply.Text(5),
		Maximum:    decodeResource(reply.Message(1)),
		CountsGPUs: slices.ContainsFunc(reply.Messages(9), func(kind fields) bool { return kind.Text(1) == gpuResource }),
		Containers: convert(reply.Messages(4), decodeContainer),
	}, grantedTokens{nodes: decodeNodeTokens(reply.Messages(6))}
}

func decodeAllocateResponse(reply fields) (responseID int32, response AllocateResponse, tokens grantedTokens) {
	response = AllocateResponse{
		Completed:  convert(reply.Messages(4), decodeStatus),
		Headroom:   decodeResource(reply.Message(5)),
		Nodes:      convert(reply.Messages(6), decodeNodeUpdate),
		Preempting: decodePreemption(reply.Message(8)),
		Recovered:  convert(reply.Messages(17), decodeContainer),
	}
	tokens = grantedTokens{master: decodeToken(reply, 12), nodes: decodeNodeTokens(reply.Messages(9)), containers: map[string][]byte{}}
	for _, granted := range reply.Messages(3) {
		container := decodeContainer(granted)
		response.Granted = append(response.Granted, container)
		tokens.containers[container.ID] = slices.Clone(granted.Bytes(6))
	}
	return int32(reply.Int(2)), response, tokens
}

func decodeFinished(reply fields) bool { return reply.Int(1) != 0 }

func decodeNodeTokens(tokens []fields) map[string]credentials.Token {
	byAddress := map[string]credentials.Token{}
	for _, token := range tokens {
		byAddress[nodeAddress(decodeNodeID(token.Message(1)))] = decodeToken(token, 2)
	}
	return byAddress
}

// decodeToken copies, so that a token kept for weeks does not keep its whole reply.
func decodeToken(parent fields, field protowire.Number) credentials.Token {
	// A malformed token does not spoil the reply. It fails where it is used.
	return credentials.DecodeToken(rpc.Decode(slices.Clone(parent.Bytes(field))))
}

func decodeNodeID(node fields) (host string, port int) { return node.Text(1), int(node.Int(2)) }

func decodeContainer(container fields) Container {
	host, port := decodeNodeID(container.Message(2))
	return Container{
		ID: decodeContainerID(container.Message(1)), AskID: max(container.Int(8), 0), Host: host, Port: port,
		HTTPAddress: container.Text(3), Resource: decodeResource(container.Message(4)),
	}
}

func decodeStatus(status fields) ContainerStatus {
	return ContainerStatus{ID: decodeContainerID(status.Message(1)), Diagnostics: status.Text(3), ExitStatus: int(int32(status.IntOr(4, exitUnknown)))}
}

func decodeNodeUpdate(report fields) NodeUpdate {
	host, _ := decodeNodeID(report.Message(1))
	return NodeUpdate{Host: host, State: nodeStates[report.Int(7)]}
}

// decodePreemption joins FairScheduler's strict contract and CapacityScheduler's negotiable one.
func decodePreemption(preemption fields) []string {
	containers := append(preemption.Message(1).Messages(1), preemption.Message(2).Messages(2)...)
	return convert(containers, func(container fields) string { return decodeContainerID(container.Message(1)) })
}

func decodeResource(encoded fields) Resource {
	resource := Resource{MemoryMB: encoded.Int(1), VCores: encoded.Int(2)}
	for _, entry := range encoded.Messages(3) {
		if entry.Text(1) == gpuResource {
			resource.GPUs = entry.Int(2)
		}
	}
	return resource
}

func decodeAttemptID(attempt fields) AttemptID {
	application := attempt.Message(1)
	return AttemptID{ApplicationID{ClusterMillis: application.Int(2), Sequence: int(application.Int(1))}, int(attempt.Int(2))}
}

func decodeContainerID(id fields) string {
	number := id.Int(3)
	return ContainerID{Attempt: decodeAttemptID(id.Message(2)), Epoch: number >> sequenceBits, Sequence: number & (1<<sequenceBits - 1)}.String()
}

// failureList is the field in which a NodeManager's successful reply lists the
// containers for which the call failed.
type failureList protowire.Number

const (
	startFailures  failureList = 3
	statusFailures failureList = 2
)

func (l failureList) first(reply fields) error {
	failures := reply.Messages(protowire.Number(l))
	if len(failures) == 0 {
		return reply.Err()
	}
	exception := failures[0].Message(2)
	return &rpc.RemoteError{Class: exception.Text(3), Message: exception.Text(1)}
}
