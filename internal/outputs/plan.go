package outputs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
)

// plan is a commit, as its journal holds it. Lift and Remove may be repeated until Place
// has begun, since they may share names with it.
type plan struct {
	// Lift moves the files that change their name out of the way, and Remove follows it.
	Lift   []rename
	Remove []string
	// Place moves files to their names. One with no From is a folder to make.
	Place []rename
}

type rename struct{ From, To string }

// planner merges the tasks' changes.
type planner struct {
	tree Tree
	puts map[string]taskPut
	// gone are the stored names that are removed or moved, and cleared those of them that
	// go with all that they hold.
	gone, moved, cleared map[string]bool
	// overwritten and incomplete are the files and folders that are set aside.
	overwritten, incomplete []string
	// lacksLatest says that no whole folder has followed an incomplete one.
	lacksLatest bool
}

// taskPut is a Put and its task, which is empty for a stored file that goes with its folder.
type taskPut struct {
	Put
	task string
}

// newPlanner returns once all changes are merged. See Store.authors.
func newPlanner(ctx context.Context, tree Tree, all []Changes, authors map[string]author) (*planner, error) {
	p := &planner{tree: tree, puts: map[string]taskPut{}, gone: map[string]bool{}, moved: map[string]bool{}, cleared: map[string]bool{}}
	var beaten []taskPut
	for _, changes := range all {
		for _, put := range changes.Puts {
			other, taken := p.puts[put.Name]
			if taken && other.Written >= put.Written {
				beaten = append(beaten, taskPut{put, changes.Task})
				continue
			}
			if taken {
				beaten = append(beaten, other)
			}
			p.puts[put.Name] = taskPut{put, changes.Task}
		}
		for _, name := range changes.Removed {
			p.gone[name] = true
		}
	}
	if err := p.checkSources(ctx); err != nil {
		return nil, err
	}
	if err := p.changeFolders(ctx, all); err != nil {
		return nil, err
	}
	return p, p.keepOverwritten(ctx, beaten, authors)
}

// plan lifts files into the folder spare.
func (p *planner) plan(ctx context.Context, spare string) (plan, error) {
	remove, err := p.removals(ctx)
	result := plan{Remove: remove}
	for i, name := range slices.Sorted(maps.Keys(p.puts)) {
		put := p.puts[name]
		if put.Moved {
			lifted := path.Join(spare, strconv.Itoa(i))
			result.Lift = append(result.Lift, rename{put.From, lifted})
			put.From = lifted
		}
		result.Place = append(result.Place, rename{put.From, name})
	}
	return result, err
}

// checkSources makes sure that each file is what its task has staged or, if it has renamed
// it, stored. Otherwise the commit fails, and the task sends the file again for the next.
func (p *planner) checkSources(ctx context.Context) error {
	sources := map[string]Put{}
	for _, put := range p.puts {
		if _, taken := sources[put.From]; taken && put.Moved {
			return fmt.Errorf("two tasks have renamed %q", put.From)
		}
		sources[put.From] = put.Put
		if put.Moved {
			p.gone[put.From] = true
			p.moved[put.From] = true
		}
	}
	delete(sources, "")
	return InParallel(ctx, slices.Collect(maps.Values(sources)), func(ctx context.Context, put Put) error {
		stored, err := p.tree.Stat(ctx, put.From)
		stored.Name = put.Name
		if err == nil && stored != put.Entry {
			return fmt.Errorf("%q has changed since a task sent it", put.From)
		}
		return err
	})
}

// put gives a Put another name.
func (p *planner) put(name string, put taskPut) {
	put.Name = name
	p.puts[name] = put
}

func (p *planner) clear(name string) {
	p.gone[name] = true
	p.cleared[name] = true
}

// stays reports whether a stored name is neither removed nor moved so far.
func (p *planner) stays(name string) bool { return !p.gone[name] && !p.isCleared(name) }

func (p *planner) isCleared(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if p.cleared[name] {
			return true
		}
	}
	return false
}

// under lists what a stored name holds, which is nothing unless it is a folder.
func (p *planner) under(ctx context.Context, name string) ([]Entry, error) {
	entry, err := p.tree.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil || !entry.Mode.IsDir() {
		return nil, err
	}
	return Walk(ctx, p.tree, name)
}

// removals are the fewest names whose removal takes all that is gone, and nothing else.
func (p *planner) removals(ctx context.Context) ([]string, error) {
	for _, name := range topmost(p.gone) {
		if p.cleared[name] {
			continue
		}
		stored, err := p.under(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, entry := range stored {
			if !p.stays(entry.Name) {
				continue
			}
			for dir := path.Dir(entry.Name); dir != "."; dir = path.Dir(dir) {
				delete(p.gone, dir)
			}
		}
	}
	return topmost(p.gone), nil
}

// topmost returns, in order, the names that are not under another of them.
func topmost(names map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if names[dir] {
				return true
			}
		}
		return false
	})
}

func (p *planner) notices() map[string]string {
	notices := map[string]string{}
	if len(p.overwritten) > 0 {
		notices[overwrittenDir] = fmt.Sprintf("Several tasks wrote %.200q, and none saw the others' part. The last is kept, and the others are in %s. "+
			"Give each task files of its own.", slices.Min(p.overwritten), overwrittenDir)
	}
	if len(p.incomplete) > 0 {
		notices[incompleteDir] = fmt.Sprintf("A task wrote over its part of %.200q before that was saved, so the rest is in %s. "+
			"Give each checkpoint's temporary folder a name of its own.", p.incomplete[0], incompleteDir)
	}
	return notices
}
