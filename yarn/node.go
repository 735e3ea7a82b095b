package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const nodePath = "/ws/v1/node"

// GPUDevice is a GPU that a NodeManager's GPU plugin manages.
type GPUDevice struct {
	// Index is the device's number in nvidia-smi.
	Index int
	// Minor is the number of its file, /dev/nvidiaN.
	Minor int
	// ContainerID is the holder, or empty if the device is free.
	ContainerID string
}

// GPUDevices lists the devices of a node's GPU plugin in order of index. There
// are none where the plugin is off, and YARN then only counts GPUs. The node is
// named by the host:port of its web server.
func (c *Client) GPUDevices(ctx context.Context, node string) ([]GPUDevice, error) {
	var reply struct {
		TotalGPUDevices, AssignedGPUDevices list[struct {
			Index, MinorNumber integer
			ContainerID        string
		}]
	}
	if err := c.getFromNode(ctx, node, "/resources/"+url.PathEscape(gpuResource), &reply); err != nil {
		return nil, wrap(err, "list the GPUs of %s", node)
	}
	holders := map[integer]string{}
	for _, device := range reply.AssignedGPUDevices {
		holders[device.Index] = device.ContainerID
	}
	var devices []GPUDevice
	for _, device := range reply.TotalGPUDevices {
		devices = append(devices, GPUDevice{Index: int(device.Index), Minor: int(device.MinorNumber), ContainerID: holders[device.Index]})
	}
	slices.SortFunc(devices, func(a, b GPUDevice) int { return cmp.Compare(a.Index, b.Index) })
	return devices, nil
}

// NodeConf is [Client.Conf] for a NodeManager.
func (c *Client) NodeConf(ctx context.Context, node, key string) (string, error) {
	var reply struct{ Property struct{ Value string } }
	request := call{method: http.MethodGet, path: "/conf", query: url.Values{"name": {key}}, reply: &reply}
	if err := nodeError(c.exchange(ctx, c.node, c.nodeURL(node), true, request)); err != nil {
		return "", wrap(err, "read setting %s of %s", key, node)
	}
	return strings.TrimSpace(reply.Property.Value), nil
}

// PingNode returns nil if a NodeManager's web server answers, even with a refusal.
func (c *Client) PingNode(ctx context.Context, node string) error {
	// The REST API sets itself up at its first call, which takes seconds. The settings' page does not.
	if _, err := c.NodeConf(ctx, node, "yarn.nodemanager.address"); errors.Is(err, ErrUnreachable) {
		return err
	}
	return nil
}

func (c *Client) getFromNode(ctx context.Context, node, path string, reply any) error {
	request := call{method: http.MethodGet, path: nodePath + path, reply: reply}
	return nodeError(c.exchange(ctx, c.node, c.nodeURL(node), true, request))
}

// LearnNodeScheme returns the scheme of the nodes' web servers, which the Client uses from then on.
// yarn.http.policy sets it for all daemons, but the RM may be behind a gateway that has another.
// If the RM does not show that setting, its own scheme is taken. Call it before the Client is shared.
func (c *Client) LearnNodeScheme(ctx context.Context) string {
	switch policy, _ := c.Conf(ctx, "yarn.http.policy"); {
	case strings.EqualFold(policy, "HTTPS_ONLY"):
		c.nodeScheme = "https"
	case policy != "":
		c.nodeScheme = "http"
	}
	return c.schemeOfNodes()
}

func (c *Client) schemeOfNodes() string {
	scheme, _, _ := strings.Cut(c.urls[0], "://")
	return cmp.Or(c.nodeScheme, scheme)
}

func (c *Client) nodeURL(node string) string { return c.schemeOfNodes() + "://" + withoutScheme(node) }

func nodeError(err error) error {
	if _, ok := errors.AsType[*noAnswer](err); ok {
		return fmt.Errorf("the NodeManager is %w: %w", ErrUnreachable, err)
	}
	// Listing the logs of an unknown container gives 500 or 503, with the cause
	// inside. Hadoop 3.5 words that as a status.
	if refusal, ok := errors.AsType[*RefusedError](err); ok &&
		(strings.Contains(refusal.Message, "NotFoundException") || strings.Contains(refusal.Message, "HTTP 404")) {
		refusal.notFound = true
	}
	return anyNotFound(err)
}
