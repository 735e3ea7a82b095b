package service

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/internal/server/keptlogs"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// Config is what a Service works with. Store, RM and URL are required.
type Config struct {
	Store *zkstore.Store
	RM    ResourceManager
	// RMAs, unless nil, is the RM as another user calls it. Calls about an application are then made as its owner.
	RMAs func(user string) ResourceManager
	// HadoopAs, unless nil, is the client that replaces a user's AM when its machine dies. It needs Capacity.
	HadoopAs func(user string) deadmasters.Hadoop
	// Capacity shows the cluster that waiting jobs are judged against. Without it none waits.
	Capacity capacity.Source
	// Routes, unless nil, is told in which queue YARN has placed each application.
	Routes *capacity.Routes
	// SealingKey is the store's, from which each job's key is derived. It is nil if the server lacks the store secret.
	SealingKey secrets.Key
	// URL is where containers and other servers reach this server.
	URL      string
	Settings configs.Service

	// Master is the part of every AM's settings that is the same for all: the
	// store's and RMs' addresses, Service.AddressFile, HDFS, HDFSRoot and Settings.
	Master protocol.MasterConfig
	// InProcess has the embedded RM run AMs in its own process.
	InProcess bool
	// Binary is this server's own, as put in Blobs. In-process AMs need none.
	Binary blob.Info
	// BinaryURL, unless empty, takes the place of URL where nodes fetch Binary.
	BinaryURL string
	// PlainURL, unless empty, takes the place of URL where the reader may not trust this
	// server's authority: in YARN's tracking URL, and in the store's list of servers, which
	// the AMs of jobs that began without TLS follow too.
	PlainURL string
	// OutputRoot, unless empty, is the folder of the frameworks' output folders.
	OutputRoot string
	// Places are the others that outputs may go to. New sets its Root and Local.
	Places places.Places

	// Logs, unless nil, has containers' logs kept for as long as their runs.
	Logs *keptlogs.Config

	// IntN draws back-offs, as the default rand.IntN does. Many goroutines call it.
	IntN func(n int) int

	// Blobs, Files, Metrics and Log may be nil.
	Blobs   Blobs
	Files   *Files
	Metrics prometheus.Registerer
	Log     logrus.FieldLogger
}

// ResourceManager is what the service needs of a *yarn.Client.
type ResourceManager interface {
	NewApplication(ctx context.Context) (yarn.NewApplication, error)
	Submit(ctx context.Context, submission yarn.Submission) error
	Application(ctx context.Context, id string) (yarn.Application, error)
	Applications(ctx context.Context, filter yarn.ApplicationFilter) ([]yarn.Application, error)
	Attempts(ctx context.Context, id string) ([]yarn.Attempt, error)
	AttemptDiagnostics(ctx context.Context, id yarn.AttemptID) (string, error)
	Kill(ctx context.Context, id, diagnostics string) error
}

// Blobs is what the service needs of a *blob.Folder.
type Blobs interface {
	Put(hash string, content io.Reader, limit int64) (blob.Info, error)
	Open(hash string) (*os.File, error)
	Touch(hash string) (blob.Info, error)
	Delete(hash string) error
	Collect(referenced func(hash string) bool, cutoff time.Time) (int, error)
	Charges(user string) ([]blob.Charge, error)
	Release(user string, charge blob.Charge, needed func(hash string) bool) error
	Space() disk.Space
}
