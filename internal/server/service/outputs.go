package service

import (
	"context"
	"fmt"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/zkstore"
)

// OutputsOf returns the place of a live application's outputs and its user, or ErrNoApplication.
// It is asked for every file, so it goes to the store only if memory does not know the answer.
func (x *Index) OutputsOf(ctx context.Context, applicationID string) (place *outputs.Place, user string, err error) {
	name, _ := x.owner(applicationID)
	if e := x.entry(name); e != nil && e.live && e.applicationID == applicationID && e.outputs != nil && e.listed {
		return e.outputs, e.summary.UserName, nil
	}
	snapshot, err := x.Application(ctx, applicationID)
	if err != nil {
		return nil, "", err
	}
	return snapshot.Record.Outputs, ptr.Value(snapshot.Record.Request).Descriptor.User.Name, nil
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

// onUnprepared is the result of a submit whose outputDir or account would fail again.
func (m *machine) onUnprepared(description string, err error) {
	exit := m.exitSpec.ApplicationExit(framework.ExitAppSubmissionYARNException, brief(err))
	exit.ExitDescription = &description
	m.endApplication(exit)
}

// survey takes a chosen place to be in use if another job has it, even one that has yet to write.
func (c *controller) survey(ctx context.Context, record *zkstore.Record) (*outputs.Place, error) {
	own := record.Outputs
	if !own.Chosen || own.Found != "" {
		return own, nil
	}
	if others := c.index.filter(func(e *entry) bool { return e.live && isWithin(e.outputs, own) }); len(others) > 0 {
		shared := *own
		shared.Found = outputs.FoundInUse
		return &shared, nil
	}
	return c.places.Survey(ctx, own)
}

// isWithin reports whether inner, which may be nil, is outer or a folder in it.
func isWithin(inner, outer *outputs.Place) bool {
	return inner != nil && inner.Kind == outer.Kind && len(inner.Path) >= len(outer.Path) && places.Overlap(inner.Path, outer.Path)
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
	if err := c.awaitTurn(record); err != nil {
		return err
	}
	return c.places.Make(ctx, place, record.Request.Descriptor.OutputDir)
}

// awaitTurn keeps two applications from one place on HDFS, where each would undo the other's
// commits. Of two that have yet to be launched, the one whose uid sorts first goes.
func (c *controller) awaitTurn(record *zkstore.Record) error {
	own := record.Outputs
	if !own.Chosen || own.Kind != outputs.OnHDFS {
		return nil
	}
	ahead := c.index.filter(func(e *entry) bool {
		same := e.live && e.outputs != nil && e.outputs.Kind == own.Kind && e.outputs.Path == own.Path && e.outputs.User == own.User
		return same && e.uid != record.UID && (e.launched != 0 || e.uid < record.UID)
	})
	if len(ahead) > 0 {
		return fmt.Errorf("job %s is using the same outputDir, and this one starts when that has ended", ahead[0].name)
	}
	return nil
}

// Sharer is a run that has its outputs in another's place.
type Sharer struct {
	// Name is NAME@N for an earlier run.
	Name  string
	Place outputs.Place
	Ended bool
}

// Sharers returns the other runs that are kept, and whose place is the given run's or is inside it.
func (s *Service) Sharers(ctx context.Context, run zkstore.Trace) (sharers []Sharer, err error) {
	if err := await(ctx, s.index.allRead); err != nil {
		return nil, err
	}
	// A run that resumes this one may be too new for the index, and for the service.
	latest, err := s.index.Refresh(ctx, run.Name)
	if err != nil {
		return nil, err
	}
	place, err := s.PlaceOf(ctx, &latest)
	if err != nil {
		return nil, err
	}
	if ptr.Value(latest.Record).UID != latest.UID && latest.UID != run.UID && isWithin(place, run.Outputs) {
		sharers = append(sharers, Sharer{Name: run.Name, Place: *place})
	}
	for _, e := range s.index.filter(func(e *entry) bool { return e.uid != run.UID && isWithin(e.outputs, run.Outputs) }) {
		ended := !e.live && (e.earlier || e.summary.FrameworkState == framework.FrameworkCompleted)
		sharers = append(sharers, Sharer{e.name, *e.outputs, ended})
	}
	return sharers, nil
}
