package yarn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

const (
	containerProtocol = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"

	// callsPerNode keeps a large launch within a NodeManager's accept queue.
	callsPerNode  = 4
	nodeTries     = 3
	nodeRetryWait = 250 * time.Millisecond
)

// nodeManagers starts containers. Each call has a connection of its
// own, so a job on a thousand nodes keeps none open, and a stalled node holds up
// only its own containers.
type nodeManagers struct {
	mu sync.Mutex
	// nodes must never lose an entry: the RM sends a node's token once.
	nodes           map[string]*nodeManager
	containerTokens map[string][]byte
}

type nodeManager struct {
	token credentials.Token
	calls *semaphore.Weighted
}

func newNodeManagers() *nodeManagers {
	return &nodeManagers{nodes: map[string]*nodeManager{}, containerTokens: map[string][]byte{}}
}

func nodeAddress(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (n *nodeManagers) remember(tokens grantedTokens) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.Copy(n.containerTokens, tokens.containers)
	for address, token := range tokens.nodes {
		if n.nodes[address] == nil {
			n.nodes[address] = &nodeManager{calls: semaphore.NewWeighted(callsPerNode)}
		}
		n.nodes[address].token = token
	}
}

func (n *nodeManagers) forget(containerID string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.containerTokens, containerID)
}

func (n *nodeManagers) start(ctx context.Context, container Container, launch LaunchContext) error {
	n.mu.Lock()
	token := n.containerTokens[container.ID]
	n.mu.Unlock()
	err := errors.New("the container was not granted to this attempt, or has completed")
	if token != nil {
		err = n.call(ctx, container, "startContainers", encodeStart(launch, token), startFailures)
	}
	if err == nil || errors.Is(err, ErrUnreachable) {
		return err
	}
	// If the reply to an earlier try was lost, the node refuses this one as a second
	// start. So ask whether it has the container.
	known, statusErr := n.knows(ctx, container)
	switch {
	case known:
		return nil
	case errors.Is(statusErr, ErrUnreachable):
		return statusErr
	}
	return err
}

// knows reports whether the container runs on its node, or ran there lately.
func (n *nodeManagers) knows(ctx context.Context, container Container) (bool, error) {
	id, err := ParseContainerID(container.ID)
	if err != nil {
		return false, err
	}
	err = n.call(ctx, container, "getContainerStatuses", rpc.Message{}.Bytes(1, encodeContainerID(id)), statusFailures)
	// The node throws a plain YarnException for a container that has ended, so only the message tells.
	refusal, refused := errors.AsType[*RefusedError](err)
	return err == nil || refused && strings.Contains(refusal.Message, "was recently stopped"), err
}

// call makes a call about one container, repeating it while the node gives no answer.
func (n *nodeManagers) call(ctx context.Context, container Container, method string, request rpc.Message, failures failureList) error {
	address := nodeAddress(container.Host, container.Port)
	n.mu.Lock()
	node := n.nodes[address]
	n.mu.Unlock()
	if node == nil {
		return fmt.Errorf("the ResourceManager has sent no token for node %s", address)
	}
	if err := node.calls.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the NodeManager is %w: %s: %w", ErrUnreachable, address, err)
	}
	defer node.calls.Release(1)
	for try := 1; ; try++ {
		n.mu.Lock()
		token := node.token
		n.mu.Unlock()
		err := callNode(ctx, address, token, method, request, failures)
		if err == nil {
			return nil
		}
		if refusal := refusalOf(address, err); refusal != nil {
			return refusal
		}
		if try == nodeTries || pace.Sleep(ctx, nodeRetryWait*time.Duration(try)) != nil {
			return fmt.Errorf("the NodeManager is %w: %s: %w", ErrUnreachable, address, err)
		}
	}
}

func callNode(ctx context.Context, address string, token credentials.Token, method string, request rpc.Message, failures failureList) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := dial(ctx, address, containerProtocol, token)
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := conn.Call(ctx, method, request)
	if err != nil {
		return err
	}
	return failures.first(reply)
}
