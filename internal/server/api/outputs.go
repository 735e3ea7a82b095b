package api

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

const (
	outputsPath = frameworkPath + "/Outputs"
	// listTimeout is within the time that the command line waits for an answer.
	listTimeout = 80 * time.Second
)

func (a *API) outputRoutes() []route {
	return []route{
		get(outputsPath, readers, "List a job's outputs, even after its deletion", read(a.listOutputs)).compacted(),
		get(outputsPath+"/{path...}", readers, "Download one of them, or a Range of it", stream(bytesType, a.getOutput)),
		get(outputsPath+".zip", readers, "Download all of them", stream(zipType, a.getOutputsZip)),
		post(frameworkPath+"/OutputLinks", readers, "Get a URL for either download that needs no token, and soon expires",
			ask(decodeLinkRequest, a.signOutputLink)),
		get(downloadsPath+"{ticket}", anyone, "Download from such a URL", stream(bytesType, a.getLinkedOutput)),
		remove(outputsPath, owners, http.StatusOK, "Delete the outputs and the UserStore of a job that has ended", read(a.deleteOutputs)),
	}
}

// results are the outputs of one run, whether that is present or deleted.
type results struct {
	zkstore.Trace
	caller places.Caller
	// ended says that the run will write no more, and unstarted that it has had no task yet.
	ended, unstarted bool
}

func (r *results) runName() string { return framework.RunName(r.Name, r.Run) }

// callersResults checks the owner again, since the name may have changed hands after authorize.
func (a *API) callersResults(c *call) (*results, error) {
	r, err := a.findResults(c.ctx, c.name())
	if err != nil {
		return nil, err
	}
	if !c.personal {
		r.caller = places.Operator
	}
	return r, c.mayTouchOf(r.User)
}

func (a *API) findResults(ctx context.Context, name string) (*results, error) {
	trace, err := a.store.Trace(ctx, name)
	if errors.Is(err, zkstore.ErrNotFound) {
		return nil, unknownFramework(name)
	}
	if err != nil {
		return nil, err
	}
	r := &results{Trace: trace, ended: !trace.Live}
	if trace.Deleted {
		return r, nil
	}
	snapshot, err := a.store.Find(ctx, r.runName())
	if err != nil || snapshot.UID != trace.UID { // It has just been deleted.
		return r, err
	}
	view, _ := service.ViewOf(snapshot)
	state := view.Status.FrameworkState
	r.ended = r.ended && (state == framework.FrameworkCompleted || zkstore.IsEarlierRun(snapshot.Name))
	r.unstarted = ptr.Value(view.Record).Attempt == 0 && state != framework.ApplicationRunning && view.Status.ExitCode == nil
	r.Outputs, err = a.config.Service.PlaceOf(ctx, &snapshot)
	return r, err
}

// openResults returns a nil Tree where there is known to be nothing.
func (a *API) openResults(r *results) (outputs.Tree, error) {
	if r.Outputs == nil && r.Deleted {
		return nil, notFound.errorf("job %s and its outputs have been deleted", r.runName())
	}
	if r.Outputs == nil {
		return nil, nil
	}
	tree, err := a.config.Service.Places().Open(r.Outputs, r.caller)
	switch {
	case errors.Is(err, places.ErrClosed):
		return nil, forbidden.errorf("%v", err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, places.ErrUnseen) && r.unstarted:
		return nil, nil
	case errors.Is(err, places.ErrUnseen):
		return nil, notFound.errorf("%v", err)
	}
	return tree, err
}

// outputsError classes the failure of a Tree.
func outputsError(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return forbidden.errorf("the server may not reach the outputs: %v", err)
	case errors.Is(err, context.DeadlineExceeded):
		return conflict.errorf("the outputs could not be listed within the limit of %v", listTimeout)
	}
	return err
}

// entriesOf lists a run's files, links and folders.
func (a *API) entriesOf(c *call, r *results, tree outputs.Tree) ([]outputs.Entry, error) {
	if tree == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), listTimeout)
	defer cancel()
	if err := a.settle(ctx, r, tree); err != nil {
		return nil, outputsError(err)
	}
	entries, err := outputs.List(ctx, tree)
	return slices.DeleteFunc(entries, func(entry outputs.Entry) bool { return outputs.IsClaim(entry.Name) }), outputsError(err)
}

// settle finishes a commit that an AM died in, where no AM will come to do that.
func (a *API) settle(ctx context.Context, r *results, tree outputs.Tree) error {
	if !r.ended || r.Outputs.Kind == outputs.Shared {
		return nil
	}
	sharers, err := a.config.Service.Sharers(ctx, r.Trace)
	if err != nil || slices.ContainsFunc(sharers, func(other service.Sharer) bool { return !other.Ended }) {
		return err
	}
	_, err = outputs.Settle(ctx, tree)
	return err
}

func (a *API) listOutputs(c *call) (client.Outputs, error) {
	r, err := a.callersResults(c)
	if err != nil {
		return client.Outputs{}, err
	}
	tree, err := a.openResults(r)
	if err != nil {
		return client.Outputs{}, err
	}
	defer closeTree(tree)
	entries, err := a.entriesOf(c, r, tree)
	list := client.Outputs{OutputDir: a.config.Service.Places().Name(r.Outputs), Run: r.Run, Files: []client.OutputFile{}}
	parents := map[string]bool{}
	for _, entry := range entries {
		parents[path.Dir(entry.Name)] = true
	}
	for _, entry := range entries {
		switch {
		case !entry.Mode.IsDir():
			list.Files = append(list.Files, showOutput(entry))
		case !parents[entry.Name]:
			list.EmptyFolders = append(list.EmptyFolders, showOutput(entry))
		}
	}
	return list, err
}

func closeTree(tree outputs.Tree) {
	if tree != nil {
		_ = tree.Close() // It has only been read.
	}
}

func showOutput(entry outputs.Entry) client.OutputFile {
	escaped := func(text string) string {
		if utf8.ValidString(text) {
			return ""
		}
		return (&url.URL{Path: text}).EscapedPath()
	}
	return client.OutputFile{
		Path: entry.Name, Size: entry.Size, ModifiedTimestamp: entry.Modified, Executable: entry.Mode == outputs.Executable,
		Link: entry.Target, EscapedPath: escaped(entry.Name), EscapedLink: escaped(entry.Target),
	}
}
