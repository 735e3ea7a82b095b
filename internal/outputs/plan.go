package outputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
)

// clockSlack, in milliseconds, covers the error in comparing two tasks' times.
const clockSlack = 25

// plan is a commit, as its journal holds it. Each half may be repeated, but Clear not
// once Place has begun, since they may share names.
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
	puts map[string]Put
	// gone are the stored names that are removed or moved, and cleared those of them that
	// go with all that they hold.
	gone, cleared map[string]bool
}

// newPlan lifts files into the folder spare.
func newPlan(ctx context.Context, tree Tree, all []Changes, spare string) (plan, error) {
	p := planner{tree: tree, puts: map[string]Put{}, gone: map[string]bool{}, cleared: map[string]bool{}}
	var folders []FolderChange
	for _, changes := range all {
		for _, put := range changes.Puts {
			if other, taken := p.puts[put.Name]; !taken || put.Written > other.Written {
				p.puts[put.Name] = put
			}
		}
		for _, name := range changes.Removed {
			p.gone[name] = true
		}
		folders = append(folders, changes.Folders...)
	}
	if err := p.checkSources(ctx); err != nil {
		return plan{}, err
	}
	slices.SortStableFunc(folders, func(a, b FolderChange) int { return cmp.Compare(a.At, b.At) })
	for _, change := range folders {
		if err := p.changeFolder(ctx, change); err != nil {
			return plan{}, err
		}
	}
	remove, err := p.removals(ctx)
	if err != nil {
		return plan{}, err
	}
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
	return result, nil
}

// checkSources makes sure that each file is what its task has staged or, if it has renamed
// it, stored. Otherwise the commit fails, and the task sends the file again for the next.
func (p *planner) checkSources(ctx context.Context) error {
	sources := map[string]Put{}
	for _, put := range p.puts {
		if _, taken := sources[put.From]; taken && put.Moved {
			return fmt.Errorf("two tasks have renamed %q", put.From)
		}
		sources[put.From] = put
		if put.Moved {
			p.gone[put.From] = true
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

// changeFolder applies one task's renaming or removal of a folder to the others' files in it.
func (p *planner) changeFolder(ctx context.Context, change FolderChange) error {
	inside := map[string]Put{}
	for name, put := range p.puts {
		if !Within(name, change.From) {
			continue
		}
		if put.Written > change.At+clockSlack {
			return nil // Another task has begun to use the name again.
		}
		inside[name] = put
	}
	if change.To != "" && !p.isCleared(change.From) {
		stored, err := p.under(ctx, change.From)
		if err != nil {
			return err
		}
		for _, entry := range stored {
			if _, replaced := inside[entry.Name]; !replaced && !p.gone[entry.Name] && !p.isCleared(entry.Name) {
				inside[entry.Name] = moveOf(entry)
			}
		}
	}
	p.gone[change.From] = true
	p.cleared[change.From] = true
	for name, put := range inside {
		delete(p.puts, name)
		put.Name = change.To + name[len(change.From):]
		if _, taken := p.puts[put.Name]; change.To != "" && !taken {
			p.puts[put.Name] = put
		}
	}
	return nil
}

func moveOf(entry Entry) Put {
	if entry.Mode.IsDir() {
		return Put{Entry: entry}
	}
	return Put{Entry: entry, From: entry.Name, Moved: true}
}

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
			if p.gone[entry.Name] || p.isCleared(entry.Name) {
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
