package service

import (
	"context"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/zkstore"
)

// UnfinishedJob is one that runs, is yet to run, or is being deleted.
type UnfinishedJob struct {
	Name string
	// Application is empty unless a ResourceManager has accepted the job, and may run it now.
	Application string
	// OnHadoop says that the Application is not an embedded cluster's.
	OnHadoop bool
}

// UnfinishedJobs reads them from a store that no Service of this process follows yet.
func UnfinishedJobs(ctx context.Context, store *zkstore.Store) ([]UnfinishedJob, error) {
	names, _, err := store.ActiveNames(ctx, nil)
	if err != nil {
		return nil, err
	}
	var jobs []UnfinishedJob
	for _, name := range names {
		snapshot, err := store.Snapshot(ctx, name, nil)
		if err != nil && !isUnreadable(err) {
			return nil, err
		}
		if err == nil && atRest(&snapshot) {
			continue
		}
		job := UnfinishedJob{Name: name}
		if record := snapshot.Record; record != nil && record.Live() && record.Status.FrameworkState != framework.ApplicationCreated {
			job.Application = ptr.Value(record.Status.ApplicationID)
			job.OnHadoop = len(privateStateOf(record).Binaries) > 0
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}
