package service

import (
	"context"

	"github.com/heddle/heddle/internal/outputs"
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
