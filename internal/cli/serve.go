package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the service, its API and its web page",
		Long: `Run the service, its API and its web page, until interrupted. Jobs go on
running while it is down, and the next server adopts them.

A flag beats its variable (--data-dir is HEDDLE_DATA_DIR), which beats the config file.`,
		Example: `  heddle serve
  heddle serve --nodes 2 --node-gpus 4 --fair-scheduler fair-scheduler.xml
  heddle serve --yarn http://rm:8088 --zookeeper zk1:2181,zk2:2181 --listen 0.0.0.0:9086`,
		Args: arguments(),
		RunE: a.serve,
	}
	configs.AddFlags(command.Flags())
	return command
}

func (a *app) serve(command *cobra.Command, _ []string) error {
	config, notes, err := configs.Load(command.Flags())
	a.console.warn(notes...)
	if err != nil {
		return invalid("%w", err)
	}
	if len(config.YARN) > 0 && len(config.ZooKeeper) == 0 { // Load allows this, so that doctor can report it.
		return invalid("--yarn needs --zookeeper too: ApplicationMasters on Hadoop cannot reach a store in the data folder")
	}
	if runtime.GOOS != "linux" {
		return invalid("the server runs only on Linux, since it ships its own binary to the nodes")
	}
	signalled, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	local := &session{app: a, flags: command.Flags(), onlyLocal: true}
	ctx, cancel := context.WithCancel(command.Context())
	defer cancel()
	var leavesJobs atomic.Bool
	defer context.AfterFunc(signalled, func() {
		stop() // A second signal ends a shutdown that hangs.
		leavesJobs.Store(len(config.YARN) == 0 && (local.find() != nil || !local.idle(ctx)))
		cancel()
	})()

	log, own := a.serverLog(config), startupOf(command.Flags())
	options := server.Options{Log: log, Ready: func(url string) {
		if len(config.YARN) == 0 {
			if err := own.save(config.DataDir); err != nil {
				log.WithError(err).Warn("The server's flags could not be recorded")
			}
		}
		if a.console.err.terminal && config.IdleExit == 0 {
			a.console.say("Heddle is at %s. Its token is in %s.", url, server.TokenFile(config.DataDir))
		}
	}}
	// The record goes while this server can still be found. Otherwise a command could find
	// none, see the record, and start the next server with these flags.
	options.Stopping = func() {
		if len(config.YARN) > 0 || leavesJobs.Load() {
			return
		}
		if err := forgetStartup(config.DataDir); err != nil {
			log.WithError(err).Warn("The record of the server's flags could not be removed")
		}
	}
	err = server.Run(ctx, config, options)
	for try := 0; try < 3 && errors.Is(err, server.ErrLocked) && config.IdleExit == 0 && local.stopBackgroundServer(ctx, config.DataDir, own); try++ {
		err = server.Run(ctx, config, options)
	}
	return err
}

// stopBackgroundServer ends the data folder's server if it is a background one that is idle,
// or that only stands in for a server started as this one was.
func (s *session) stopBackgroundServer(ctx context.Context, dataDir string, own startup) bool {
	if s.find() != nil || s.fetchInfo(ctx) != nil {
		return true // It is leaving by itself.
	}
	theirs, _ := loadStartup(dataDir)
	return s.info.Background && (theirs.equal(own) || s.idle(ctx)) &&
		syscall.Kill(s.info.PID, syscall.SIGTERM) == nil && awaitExit(ctx, dataDir, startTimeout)
}

// serverLog writes to stderr, except for a background server, which has only its log file.
func (a *app) serverLog(config configs.Config) *logrus.Logger {
	log := logrus.New()
	level, _ := logrus.ParseLevel(config.LogLevel) // Load has checked it.
	log.SetLevel(level)
	log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, DisableColors: !a.console.err.coloured})
	if config.LogFormat == "json" {
		log.SetFormatter(&logrus.JSONFormatter{})
	}
	if config.IdleExit > 0 {
		log.SetOutput(io.Discard)
	}
	return log
}
