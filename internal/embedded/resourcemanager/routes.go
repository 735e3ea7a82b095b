package resourcemanager

import (
	"net/http"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/embedded/rest"
	"github.com/heddle/heddle/yarn"
)

const basePath = "/ws/v1/cluster"

// Handler serves Hadoop's REST API, and the routes that Hadoop offers only over IPC.
func (m *Manager) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", rest.Handler(rest.NoRoute))
	// Clients tell an active ResourceManager by this page.
	mux.Handle("GET /cluster", m.reading(m.serveInfo))

	// part serves one value of an application, under a key.
	part := func(key string, value func(*application) any) rest.Handler {
		return m.readingApp(func(_ *http.Request, app *application) (any, error) {
			return rest.Object{key: value(app)}, nil
		})
	}
	const attempt = "/apps/{app}/appattempts/{attempt}"
	for path, serve := range map[string]rest.Handler{
		"":                                  m.reading(m.serveInfo),
		"/info":                             m.reading(m.serveInfo),
		"/metrics":                          m.reading(m.serveMetrics),
		"/scheduler":                        m.reading(m.serveScheduler),
		"/nodes":                            m.reading(m.serveNodes),
		"/nodes/{node}":                     m.reading(m.serveNode),
		"/apps":                             m.reading(m.serveApps),
		"/appstatistics":                    m.reading(m.serveAppStatistics),
		"/apps/{app}":                       m.readingApp(m.serveApp),
		"/apps/{app}/state":                 part("state", func(a *application) any { return a.publicState() }),
		"/apps/{app}/queue":                 part("queue", func(a *application) any { return a.PlacedQueue }),
		"/apps/{app}/priority":              part("priority", func(a *application) any { return a.Priority }),
		"/apps/{app}/appattempts":           m.readingApp(m.serveAttempts),
		attempt:                             m.readingAttempt(m.serveAttempt),
		attempt + "/containers":             m.readingAttempt(serveContainers),
		attempt + "/containers/{container}": m.readingAttempt(serveContainer),
		"/queue-acls":                       m.serveQueueACLs,
		"/queues/{queue}/access":            m.serveQueueAccess,
	} {
		mux.Handle("GET "+basePath+path, serve)
	}

	write := func(method, path string, serve rest.Handler) {
		mux.Handle(method+" "+basePath+path, rest.Guard(m.config.Secret, serve))
	}
	write(http.MethodPost, "/apps/new-application", m.serveNewApplication)
	write(http.MethodPost, "/apps", m.serveSubmit)
	write(http.MethodPut, "/apps/{app}/state", m.serveKill)
	write(http.MethodPost, "/queues/reload", m.serveReload)
	write(http.MethodPost, "/nodes/{node}/decommission", m.serveDecommission)
	write(http.MethodPost, "/nodes/{node}/restore", m.serveRestore)

	const master = "POST " + basePath + "/apps/{app}/master"
	mux.Handle(master+"/register", masterCall(m, m.register))
	mux.Handle(master+"/allocate", masterCall(m, m.allocate))
	mux.Handle(master+"/finish", masterCall(m, m.finish))
	mux.Handle(master+"/containers/{container}/start", masterCall(m, m.startForMaster))
	return mux
}

// reading builds a reply under the lock. It is encoded and sent outside it, so
// the reply must share no memory that changes.
func (m *Manager) reading(serve rest.Handler) rest.Handler {
	return func(r *http.Request) (any, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		return serve(r)
	}
}

func (m *Manager) readingApp(serve func(*http.Request, *application) (any, error)) rest.Handler {
	return m.reading(func(r *http.Request) (any, error) {
		app, err := m.appOf(r)
		if err != nil {
			return nil, err
		}
		return serve(r, app)
	})
}

func (m *Manager) readingAttempt(serve func(*http.Request, *attempt) (any, error)) rest.Handler {
	return m.readingApp(func(r *http.Request, app *application) (any, error) {
		id, err := yarn.ParseAttemptID(r.PathValue("attempt"))
		if err != nil {
			return nil, rest.BadRequest("%v", err)
		}
		at := slices.IndexFunc(app.Attempts, func(a *attempt) bool { return a.id() == id })
		if at < 0 {
			return nil, rest.NotFound("%s has no attempt %s", app.ID, id)
		}
		return serve(r, app.Attempts[at])
	})
}

// queryList reads a parameter that may be repeated or hold a list with commas.
func queryList(r *http.Request, fold func(string) string, names ...string) []string {
	var values []string
	for _, name := range names {
		for value := range strings.SplitSeq(strings.Join(r.URL.Query()[name], ","), ",") {
			value = strings.TrimSpace(value)
			if value != "" {
				values = append(values, fold(value))
			}
		}
	}
	return values
}

// queryChoices reads a list whose values must be among allowed, in any case.
func queryChoices[S ~string](r *http.Request, allowed []S, names ...string) ([]S, error) {
	var chosen []S
	for _, value := range queryList(r, strings.ToUpper, names...) {
		if !slices.Contains(allowed, S(value)) {
			return nil, rest.BadRequest("%s has the value %.100q; allowed are %v", names[0], value, allowed)
		}
		chosen = append(chosen, S(value))
	}
	return chosen, nil
}

// admits reports whether a filter, which is empty if it was not given, lets value through.
func admits[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}
