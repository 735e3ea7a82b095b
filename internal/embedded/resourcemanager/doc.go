// Package resourcemanager is the embedded cluster's ResourceManager: the life
// of applications, attempts, containers and nodes around a fair scheduler, and
// the REST API that drives it.
//
//	clients ── submit, kill ───────┐
//	AMs ── allocate, start, finish ┼─► update: change state, handle the events
//	nodes ── heartbeats ───────────┤           that follow, then schedule
//	the clock ── expiry, shares ───┘
//
// Every change goes through update, under one lock, and runs to completion. So
// an ask that fits is granted within the call that made it.
//
// Applications are saved here, before they are acted on. Containers are not:
// after a restart the nodes say which there are, as in Hadoop's
// work-preserving recovery.
package resourcemanager
