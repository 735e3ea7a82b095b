package api

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
)

func (a *API) listNodes(c *call) (list client.NodeList, err error) {
	admin, err := a.isAdmin(c)
	if err != nil {
		return list, err
	}
	snapshot, err := a.config.Capacity.Snapshot(c.ctx)
	if err != nil {
		return list, err
	}
	reservedFor := map[string]string{}
	for _, reservation := range snapshot.Reservations(a.occupancy.get(c.ctx, occupancyPatience).occupants) {
		list.Reservations = append(list.Reservations, client.Reservation{FrameworkName: reservation.Framework, Description: reservation.Describe()})
		for _, host := range reservation.Hosts {
			reservedFor[host] = cmp.Or(reservedFor[host], reservation.Holder)
		}
	}
	list.Nodes = make([]client.Node, len(snapshot.Nodes))
	for i := range list.Nodes {
		list.Nodes[i] = showNode(&snapshot.Nodes[i], admin)
		list.Nodes[i].ReservedFor = reservedFor[snapshot.Nodes[i].Host]
	}
	return list, nil
}

func showNode(node *capacity.Node, forAdmin bool) client.Node {
	shown := client.Node{Node: node.Node, GPUType: node.GPUType, GPUs: make([]client.GPU, node.GPUs)}
	for i := range shown.GPUs {
		shown.GPUs[i].Index = i
	}
	// A lease or quarantine can outlast a GPU that the admin has since taken away.
	present := func(gpus framework.GPUSet) []int { return (gpus & framework.FirstGPUs(node.GPUs)).Indexes() }
	for _, lease := range node.Leases {
		for _, i := range present(lease.GPUs) {
			shown.GPUs[i].Holder = &client.Holder{FrameworkName: lease.Framework, Role: lease.Role, Index: lease.Index, Spare: lease.Index < 0, ContainerID: lease.Container}
		}
	}
	for _, hold := range node.ForeignHolds {
		shown.GPUs[hold.GPU].OtherServer = &client.OtherServer{User: hold.User, PID: hold.PID, Leftover: hold.Leftover}
	}
	// Of several quarantines of the same hardware, the one that ends last is shown.
	for _, stored := range slices.SortedStableFunc(slices.Values(node.Quarantines), ledger.Quarantine.CompareEnds) {
		quarantine := &client.Quarantine{Reason: stored.Reason}
		if forAdmin {
			quarantine.Reason = cmp.Or(stored.FullReason, stored.Reason)
		}
		if !stored.Until.IsZero() {
			quarantine.UntilTimestamp = stored.Until.UnixMilli()
		}
		if stored.GPUs == 0 {
			shown.Quarantine = quarantine
		}
		for _, i := range present(stored.GPUs) {
			shown.GPUs[i].Quarantine = quarantine
		}
	}
	return shown
}

const (
	maxReasonBytes   = 512
	maxQuarantineSec = 365 * 24 * 60 * 60
)

func decodeQuarantine(c *call) (request client.QuarantineRequest, err error) {
	switch err := c.decodeStrictly(&request, `{"gpus": [0, 1], "reason": "text", "durationSec": 3600}`); {
	case err != nil:
		return request, err
	case len(request.Reason) > maxReasonBytes:
		return request, badRequest.errorf("reason: has %d bytes; the limit is %d", len(request.Reason), maxReasonBytes)
	case request.DurationSec < 0 || request.DurationSec > maxQuarantineSec:
		return request, badRequest.errorf("durationSec: is %d, must be from 0 (until lifted) to %d", request.DurationSec, maxQuarantineSec)
	}
	return request, nil
}

func (a *API) putQuarantine(c *call, request client.QuarantineRequest) error {
	host, gpus, err := a.findGPUs(c, request.GPUs)
	if err != nil {
		return err
	}
	now := time.Now()
	quarantine := ledger.Quarantine{Node: host, GPUs: gpus, Reason: cmp.Or(request.Reason, fmt.Sprintf("put aside by %.256s", c.user))}
	if request.DurationSec > 0 {
		quarantine.Until = now.Add(time.Duration(request.DurationSec) * time.Second)
	}
	_, err = ledger.New(a.store.Ledger()).AddQuarantine(c.ctx, now, quarantine, nil)
	if err == nil {
		a.wakePendingJobs(c) // A job that has a spare on that hardware replaces it.
	}
	return err
}

// deleteQuarantine answers with the node, which shows the quarantines that remain.
func (a *API) deleteQuarantine(c *call) (client.Node, error) {
	var indexes []int
	for _, text := range c.query.list("Gpus") {
		index, _ := strconv.Atoi(text) // The route has checked it.
		indexes = append(indexes, index)
	}
	host, gpus, err := a.findGPUs(c, indexes)
	if err != nil {
		return client.Node{}, err
	}
	if err := ledger.New(a.store.Ledger()).LiftQuarantine(c.ctx, host, gpus); err != nil {
		return client.Node{}, err
	}
	node, err := a.findNode(c)
	if err != nil {
		return client.Node{}, err
	}
	return showNode(node, true), nil
}

// findNode returns the path's node.
func (a *API) findNode(c *call) (*capacity.Node, error) {
	snapshot, err := a.config.Capacity.Snapshot(c.ctx)
	if err != nil {
		return nil, err
	}
	host := c.request.PathValue("host")
	node, found := snapshot.Node(host)
	if !found {
		node, found = snapshot.Node(strings.ToLower(host))
	}
	if !found {
		return nil, notFound.errorf("the cluster has no node %.300q", host)
	}
	return node, nil
}

// findGPUs checks that the path's node exists and has the given GPUs.
func (a *API) findGPUs(c *call, indexes []int) (host string, gpus framework.GPUSet, err error) {
	node, err := a.findNode(c)
	if err != nil {
		return "", 0, err
	}
	for _, index := range indexes {
		if index < 0 || index >= node.GPUs {
			return "", 0, badRequest.errorf("node %s has no GPU %d: it has %d, numbered from 0", node.Host, index, node.GPUs)
		}
	}
	return node.Host, framework.GPUsOf(indexes...), nil
}

// wakePendingJobs has waiting AMs look again now, and not when their timers end.
func (a *API) wakePendingJobs(c *call) {
	if err := ledger.New(a.store.Ledger()).SignalFreed(c.ctx); err != nil {
		a.logOf(c).WithError(err).Warn("Cannot wake the waiting frameworks")
	}
}
