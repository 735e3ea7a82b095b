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

	"github.com/heddle/heddle/internal/hadoop/conf"
)

// Info describes the active ResourceManager.
type Info struct {
	// URL is the web address that answered.
	URL           string
	HadoopVersion string
}

// Info asks the active ResourceManager about itself.
func (c *Client) Info(ctx context.Context) (Info, error) {
	base, state, err := c.info(ctx)
	if err == nil && state.standby() {
		// A standby answers /info itself. Any other route leads to the active RM.
		err = c.get(ctx, "/metrics", nil, &struct{}{})
		if err == nil {
			base, state, err = c.info(ctx)
		} else if errors.Is(err, ErrUnreachable) {
			err = fmt.Errorf("%s is a standby, and the cluster is %w: %w", base, ErrNotActive, err)
		}
	}
	if err == nil && !state.active() {
		err = fmt.Errorf("the ResourceManager is %w: %w", ErrNotActive, state.notActive(base))
	}
	return Info{URL: base, HadoopVersion: state.HadoopVersion}, wrap(err, "read the cluster's info")
}

// info asks the first ResourceManager that answers.
func (c *Client) info(ctx context.Context) (base string, state rmState, err error) {
	var reply struct{ ClusterInfo *rmState }
	if err := c.get(ctx, "/info", nil, &reply); err != nil {
		return "", rmState{}, err
	}
	base = *c.active.Load()
	if reply.ClusterInfo == nil {
		return "", rmState{}, fmt.Errorf("%s is not a ResourceManager: its reply has no clusterInfo", base)
	}
	return base, *reply.ClusterInfo, nil
}

// Conf returns one of the ResourceManager's settings, defaults included, or
// [ErrNotFound] if it has no value.
func (c *Client) Conf(ctx context.Context, key string) (string, error) {
	var reply struct{ Property *struct{ Value string } }
	err := c.callRM(ctx, call{method: http.MethodGet, path: "/conf", query: url.Values{"name": {key}}, reply: &reply})
	if err == nil && reply.Property == nil {
		err = ErrNotFound
	}
	if err != nil {
		return "", wrap(anyNotFound(err), "read setting %s", key)
	}
	return strings.TrimSpace(reply.Property.Value), nil
}

// SchedulerAddresses returns the host:port at which each ResourceManager takes
// an ApplicationMaster's calls. YARN does not tell a container these, so the
// submitter must pass them on.
func (c *Client) SchedulerAddresses(ctx context.Context) ([]string, error) {
	info, err := c.Info(ctx)
	if err != nil {
		return nil, err
	}
	active, err := url.Parse(info.URL)
	if err != nil {
		return nil, err
	}
	return conf.SchedulerAddresses(func(key string) (string, error) {
		value, err := c.Conf(ctx, key)
		if errors.Is(err, ErrNotFound) {
			return "", nil
		}
		return value, err
	}, active.Hostname())
}

// Node is a NodeManager as the ResourceManager sees it.
type Node struct {
	// ID is the host:port of the node's container manager.
	ID     string    `json:"id"`
	Host   string    `json:"host"`
	Rack   string    `json:"rack"`
	Labels []string  `json:"labels,omitempty"`
	State  NodeState `json:"state"`
	// HTTPAddress is the host:port of the node's web server.
	HTTPAddress  string   `json:"httpAddress"`
	HealthReport string   `json:"healthReport,omitempty"`
	Containers   int      `json:"containers"`
	Total        Resource `json:"total"`
	Used         Resource `json:"used"`
}

// Nodes lists the nodes in any of the given states, or all nodes, in order of id.
func (c *Client) Nodes(ctx context.Context, states ...NodeState) ([]Node, error) {
	var reply struct{ Nodes boxed[nodeJSON] }
	query := url.Values{}
	setList(query, "states", states)
	if err := getList(ctx, c, "/nodes", query, &reply, &reply.Nodes); err != nil {
		return nil, wrap(err, "list nodes")
	}
	nodes := convert(reply.Nodes, nodeJSON.node)
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, nil
}

type nodeJSON struct {
	ID, NodeHostName, Rack, NodeHTTPAddress, HealthReport string

	State                                          NodeState
	NodeLabels                                     list[string]
	NumContainers                                  integer
	TotalResource, UsedResource, AvailableResource resourceJSON
}

func (n nodeJSON) node() Node {
	used := n.UsedResource.resource()
	return Node{
		ID: n.ID, Host: n.NodeHostName, Rack: n.Rack, Labels: n.NodeLabels, State: n.State,
		HTTPAddress: n.NodeHTTPAddress, HealthReport: n.HealthReport, Containers: int(n.NumContainers),
		Total: cmp.Or(n.TotalResource.resource(), used.Plus(n.AvailableResource.resource())), Used: used,
	}
}

// setList adds a comma-separated filter, unless it is empty.
func setList[T ~string](query url.Values, key string, values []T) {
	if len(values) > 0 {
		query.Set(key, strings.Join(convert(values, func(v T) string { return string(v) }), ","))
	}
}
