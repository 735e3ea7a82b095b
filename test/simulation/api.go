package simulation

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/server/api"
)

// API returns the production API of a server, as FrameworkLauncher's clients need
// it, once one is up. It serves the routes that do not call YARN or read uploads.
func (w *World) API() (http.Handler, error) {
	for {
		if s := w.liveServer(); s.service != nil {
			return api.New(api.Config{
				Store: w.Store, Service: s.service, Capacity: s.capacity, Master: w.config.Settings, Limits: configs.Default().Limits,
				Info: client.ServerInfo{Auth: "header", LauncherCompat: true}, Metrics: prometheus.NewRegistry(), Log: w.log,
			}), nil
		}
		if err := pace.Sleep(w.ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
