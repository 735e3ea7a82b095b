package service

import (
	"context"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/zkstore"
)

// OutputsOf returns the place of a live application's outputs, or ErrNoApplication. It is
// asked for every file, so it goes to the store only if memory does not know the answer.
func (x *Index) OutputsOf(ctx context.Context, applicationID string) (*outputs.Place, error) {
	name, _ := x.owner(applicationID)
	if e := x.entry(name); e != nil && e.live && e.applicationID == applicationID && e.outputs != nil {
		return e.outputs, nil
	}
	snapshot, err := x.Application(ctx, applicationID)
	if err != nil {
		return nil, err
	}
	return snapshot.Record.Outputs, nil
}

// Places returns what this server keeps outputs in.
func (s *Service) Places() places.Places { return s.places }

// Files is nil unless this server has a folder on HDFS.
func (s *Service) Files() *Files { return s.config.Files }

// PlaceOf returns the place of a run's outputs, or nil. The service may not have stored one
// yet, and never does for a run that ended under an earlier release.
func (s *Service) PlaceOf(ctx context.Context, snapshot *zkstore.Snapshot) (*outputs.Place, error) {
	view, exists := ViewOf(*snapshot)
	switch {
	case !exists || effectiveRequest(snapshot) == nil:
		return nil, nil
	case view.Record != nil && view.Record.Outputs != nil:
		return view.Record.Outputs, nil
	}
	record := zkstore.Record{UID: snapshot.UID, Request: &view.Request, Status: view.Status}
	if view.Record != nil {
		record.Status = view.Record.Status
	}
	record.Status.FrameworkName, _ = framework.SplitRun(snapshot.Name)
	var err error
	record.Outputs, err = s.resumedPlace(ctx, snapshot)
	return s.places.Choose(&record), err
}

// resumedPlace returns the place of the run that a new request goes on with, or nil.
func (s *Service) resumedPlace(ctx context.Context, snapshot *zkstore.Snapshot) (*outputs.Place, error) {
	place, err := s.config.Store.ResumedPlace(ctx, snapshot)
	run, begun := ptr.Value(snapshot.Request).ResumedRun, ptr.Value(snapshot.Record).UID == snapshot.UID
	if place != nil || err != nil || begun || run == 0 || run >= snapshot.Run {
		return place, err
	}
	earlier, err := s.config.Store.Snapshot(ctx, framework.RunName(snapshot.Name, run), nil)
	if err != nil || ptr.Value(earlier.Request).Descriptor.User != snapshot.Request.Descriptor.User {
		return nil, err
	}
	return s.PlaceOf(ctx, &earlier)
}

// choosePlace leaves alone the place of an application that has started.
func (m *machine) choosePlace() {
	if m.record.Request != nil && (m.record.Outputs == nil || m.status.FrameworkState == framework.FrameworkWaiting) {
		m.record.Outputs = m.places.Choose(&m.record)
	}
}

// onUnusablePlace is the result of a submit whose outputDir would fail again.
func (m *machine) onUnusablePlace(err error) {
	exit := m.exitSpec.ApplicationExit(framework.ExitAppSubmissionYARNException, brief(err))
	exit.ExitDescription = new("The job's outputDir cannot be used")
	m.endApplication(exit)
}

// provideOutputs makes a run's place, and tells its AM of it.
func (c *controller) provideOutputs(ctx context.Context, record *zkstore.Record, master *protocol.MasterConfig) error {
	place := record.Outputs
	if place.Kind == outputs.Shared {
		master.OutputDir = place.Path
		if !c.config.InProcess {
			master.OutputClaim = place.ChosenBy
		}
	} else {
		master.OutputStore = place
	}
	return c.places.Make(ctx, place, record.Request.Descriptor.OutputDir)
}
