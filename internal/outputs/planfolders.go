package outputs

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
)

// These, in milliseconds, cover the error in comparing two tasks' times: usually, and when
// their nodes are so busy that all messages are late.
const (
	clockSlack = 10
	busySlack  = 1000
)

// incompleteDir holds the last folders that were renamed while they lacked a file.
const incompleteDir = UnfinishedDir + "/incomplete"

type taskFolderChange struct {
	FolderChange
	task string
	// repeated says that the task has renamed a later folder of that name too.
	repeated bool
}

// changeFolders applies each task's renaming and removal of folders to the others' files in
// them. Its own are in its Puts already, under their last names.
func (p *planner) changeFolders(ctx context.Context, all []Changes) error {
	var folders []taskFolderChange
	for _, changes := range all {
		renamed := map[string]bool{}
		for _, change := range slices.Backward(changes.Folders) {
			folders = append(folders, taskFolderChange{change, changes.Task, renamed[change.From]})
			renamed[change.From] = renamed[change.From] || change.To != ""
		}
	}
	slices.Reverse(folders)
	slices.SortStableFunc(folders, func(a, b taskFolderChange) int { return cmp.Compare(a.At, b.At) })
	incomplete := map[string]bool{}
	for _, change := range folders {
		whole, err := p.changeFolder(ctx, change)
		if err != nil {
			return err
		}
		p.lacksLatest = p.lacksLatest || !whole && change.To != "" && !change.repeated
		whole = whole && !incomplete[change.From]
		delete(incomplete, change.From)
		delete(incomplete, change.To)
		if change.To != "" && !whole {
			incomplete[change.To] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(incomplete)) {
		p.setAside(dir)
	}
	return nil
}

// changeFolder reports false if a file that the folder then held is lost: its task, whose own
// folder kept the old name, has written the next checkpoint over it before it was saved.
func (p *planner) changeFolder(ctx context.Context, change taskFolderChange) (whole bool, err error) {
	inside := map[string]taskPut{}
	if change.To != "" {
		stored, err := p.under(ctx, change.From)
		if err != nil {
			return false, err
		}
		for _, entry := range stored {
			// The task may have moved only its restored copy of a file that another has written since.
			copied := p.puts[change.To+entry.Name[len(change.From):]]
			outdated := copied.task == change.task && !copied.Moved && copied.Modified < entry.Modified && !p.moved[entry.Name]
			if p.stays(entry.Name) && p.puts[entry.Name].task != change.task || outdated && !p.isCleared(entry.Name) {
				inside[entry.Name] = taskPut{Put: moveOf(entry)}
			}
		}
	}
	whole = true
	// A task that has only later files here, and none stored, has written over its earlier ones.
	earlier, later, hasStored := map[string]bool{}, map[string]bool{}, len(inside) > 0
	for name, put := range p.puts {
		_, stored := inside[name]
		switch {
		case !Within(name, change.From) || put.task == change.task:
		case change.follows(put.Put, stored):
			inside[name] = put
			earlier[put.task] = earlier[put.task] || !put.Mode.IsDir()
		case put.Rewritten:
			whole = false
		default:
			later[put.task] = true
		}
	}
	for task := range later {
		whole = whole && (earlier[task] || hasStored)
	}
	p.clear(change.From)
	for name, put := range inside {
		if p.puts[name] == put { // A later version keeps the name.
			delete(p.puts, name)
		}
		target := change.To + name[len(change.From):]
		there := p.puts[target]
		if change.To != "" && (there.task == "" || there.task == change.task && there.Modified < put.Modified) {
			p.put(target, taskPut{Put: Put{Entry: put.Entry, From: put.From, Moved: put.Moved}})
		}
	}
	return whole, nil
}

// follows reports whether the change came after a Put. A shard is often written an instant
// before its folder is renamed, so it gets the benefit of the doubt if it is the only version.
func (c taskFolderChange) follows(put Put, stored bool) bool {
	switch {
	case c.repeated && (put.Rewritten || stored):
		return false
	case c.To != "" && !c.repeated && !put.Rewritten && !stored:
		return put.Written <= c.At+busySlack
	}
	return put.Written <= c.At+clockSlack
}

func moveOf(entry Entry) Put {
	if entry.Mode.IsDir() {
		return Put{Entry: entry}
	}
	return Put{Entry: entry, From: entry.Name, Moved: true}
}

// setAside keeps a checkpoint that lacks a shard from being taken for a whole one.
func (p *planner) setAside(dir string) {
	p.clear(dir)
	p.clear(incompleteDir)
	for name, put := range maps.Clone(p.puts) {
		if Within(name, dir) {
			delete(p.puts, name)
			p.put(path.Join(incompleteDir, name), put)
		}
	}
	p.incomplete = append(p.incomplete, dir)
}

// withoutRemovals is for a commit that lacks the latest checkpoint, and so must spare the earlier ones.
func withoutRemovals(all []Changes) (kept []Changes) {
	for _, changes := range all {
		changes.Removed = nil
		changes.Folders = slices.DeleteFunc(slices.Clone(changes.Folders), func(change FolderChange) bool { return change.To == "" })
		kept = append(kept, changes)
	}
	return kept
}
