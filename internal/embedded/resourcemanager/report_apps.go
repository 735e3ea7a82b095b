package resourcemanager

import (
	"cmp"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/embedded/rest"
	"github.com/heddle/heddle/yarn"
)

var publicStates = []yarn.ApplicationState{
	yarn.ApplicationNew, yarn.ApplicationNewSaving, yarn.ApplicationSubmitted, yarn.ApplicationAccepted,
	yarn.ApplicationRunning, yarn.ApplicationFinished, yarn.ApplicationFailed, yarn.ApplicationKilled,
}

// publicState hides FINISHING and KILLING, as Hadoop does.
func (a *application) publicState() yarn.ApplicationState {
	switch a.state {
	case appFinishing:
		return yarn.ApplicationFinished
	case appKilling:
		return yarn.ApplicationRunning
	}
	return a.state
}

// publicOutcome is zero, but for its status, until publicState has ended.
func (a *application) publicOutcome() outcome {
	if a.publicState().Ended() {
		return *a.Outcome
	}
	return outcome{Status: yarn.Undefined}
}

type appFilter struct {
	states                                                []yarn.ApplicationState
	statuses                                              []yarn.FinalStatus
	types, tags                                           []string
	user, queue, name                                     string
	limit, startFrom, startUntil, finishFrom, finishUntil int64
}

func readAppFilter(r *http.Request) (f appFilter, err error) {
	query := r.URL.Query()
	f = appFilter{
		types: queryList(r, strings.ToLower, "applicationTypes"),
		tags:  queryList(r, strings.ToLower, "applicationTags"),
		user:  query.Get("user"), queue: query.Get("queue"), name: query.Get("name"),
		limit: math.MaxInt64, startUntil: math.MaxInt64, finishUntil: math.MaxInt64,
	}
	for name, field := range map[string]*int64{
		"limit": &f.limit, "startedTimeBegin": &f.startFrom, "startedTimeEnd": &f.startUntil,
		"finishedTimeBegin": &f.finishFrom, "finishedTimeEnd": &f.finishUntil,
	} {
		if text := query.Get(name); text != "" {
			*field, err = strconv.ParseInt(text, 10, 64)
			if err != nil || *field < 0 {
				return f, rest.BadRequest("%s is %.100q; it must be a whole number, 0 or more", name, text)
			}
		}
	}
	f.states, err = queryChoices(r, publicStates, "states", "state")
	if err != nil {
		return f, err
	}
	f.statuses, err = queryChoices(r, append(finalStatuses, yarn.Undefined), "finalStatus")
	return f, err
}

func (f appFilter) admits(app *application) bool {
	end := app.publicOutcome()
	started, finished := millis(app.Submitted), millis(end.Time)
	return admits(f.states, app.publicState()) && admits(f.statuses, end.Status) && admits(f.types, strings.ToLower(app.Type)) &&
		(len(f.tags) == 0 || slices.ContainsFunc(app.Tags, func(tag string) bool { return slices.Contains(f.tags, tag) })) &&
		(f.user == "" || f.user == app.User) && (f.name == "" || f.name == app.Name) &&
		(f.queue == "" || sameQueue(app.PlacedQueue, f.queue)) &&
		f.startFrom <= started && started <= f.startUntil && f.finishFrom <= finished && finished <= f.finishUntil
}

func (m *Manager) appsMatching(filter appFilter) []*application {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.apps)), func(app *application) bool { return !filter.admits(app) })
}

func (m *Manager) serveApps(r *http.Request) (any, error) {
	filter, err := readAppFilter(r)
	if err != nil {
		return nil, err
	}
	apps := m.appsMatching(filter)
	slices.SortFunc(apps, bySubmission)
	var reports []rest.Object
	for _, app := range apps[:min(int64(len(apps)), filter.limit)] {
		reports = append(reports, m.appReport(r, app))
	}
	return rest.Object{"apps": rest.List("app", reports)}, nil
}

func (m *Manager) serveAppStatistics(r *http.Request) (any, error) {
	filter, err := readAppFilter(r)
	if err != nil {
		return nil, err
	}
	if len(filter.types) > 1 {
		return nil, rest.BadRequest("applicationTypes has %d values; at most one is allowed", len(filter.types))
	}
	counts := map[yarn.ApplicationState]int{}
	for _, app := range m.appsMatching(filter) {
		counts[app.publicState()]++
	}
	var items []rest.Object
	for _, state := range publicStates {
		if admits(filter.states, state) {
			items = append(items, rest.Object{"state": state, "type": cmp.Or(append(filter.types, "*")...), "count": counts[state]})
		}
	}
	return rest.Object{"appStatInfo": rest.List("statItem", items)}, nil
}

func (m *Manager) serveApp(r *http.Request, app *application) (any, error) {
	return rest.Object{"app": m.appReport(r, app)}, nil
}

func (m *Manager) appReport(r *http.Request, app *application) rest.Object {
	end := app.publicOutcome()
	info := m.scheduler.App(app.ID)
	used, reserved, containers, progress := info.Used, info.Reserved, len(app.containers), app.progress
	if end.State != "" {
		used = yarn.Resource{MemoryMB: -1, VCores: -1}
		reserved = used
		containers = -1
		progress = 1
	}
	report := rest.Object{
		"id":                     app.ID,
		"name":                   app.Name,
		"user":                   app.User,
		"queue":                  cmp.Or(app.PlacedQueue, app.Queue),
		"state":                  app.publicState(),
		"finalStatus":            end.Status,
		"progress":               100 * progress,
		"diagnostics":            rest.Private(r, m.config.Secret, m.diagnostics(app)),
		"clusterId":              m.clusterID,
		"applicationType":        app.Type,
		"applicationTags":        strings.Join(app.Tags, ","),
		"priority":               app.Priority,
		"startedTime":            millis(app.Submitted),
		"launchTime":             millis(app.Launched),
		"finishedTime":           millis(end.Time),
		"elapsedTime":            cmp.Or(end.Time, time.Now()).Sub(app.Submitted).Milliseconds(),
		"allocatedMB":            used.MemoryMB,
		"allocatedVCores":        used.VCores,
		"reservedMB":             reserved.MemoryMB,
		"reservedVCores":         reserved.VCores,
		"runningContainers":      containers,
		"trackingUI":             "UNASSIGNED",
		"logAggregationStatus":   "DISABLED",
		"unmanagedApplication":   false,
		"appNodeLabelExpression": app.Label,
		"amNodeLabelExpression":  app.MasterLabel,
	}
	if a := app.current(); a != nil {
		m.describeMaster(report, a)
	}
	return report
}

func (m *Manager) describeMaster(report rest.Object, a *attempt) {
	if a.Address.TrackingURL != "" {
		report["trackingUI"] = "ApplicationMaster"
		report["trackingUrl"] = a.Address.TrackingURL
	}
	if a.Address.Host != "" {
		report["amRPCAddress"] = net.JoinHostPort(a.Address.Host, strconv.Itoa(a.Address.Port))
	}
	if n := m.node(a.Host); n != nil && !a.app.inProcess() {
		report["masterNodeId"] = n.Address()
		report["amHostHttpAddress"] = n.Address()
		report["amContainerLogs"] = n.LogURL(a.ContainerID)
	}
}

// diagnostics say how an application ended, or else what holds it.
func (m *Manager) diagnostics(app *application) string {
	if app.Outcome != nil {
		return app.Outcome.Diagnostics
	}
	if a := app.current(); a != nil && a.over() {
		return "Waiting to start the next attempt. " + a.Diagnostics
	}
	return m.scheduler.Why(app.ID)
}
