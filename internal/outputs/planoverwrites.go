package outputs

import (
	"bytes"
	"context"
	"io"
	"path"
)

const (
	// overwrittenDir holds, for each task, its files that another has replaced unseen.
	overwrittenDir = UnfinishedDir + "/overwritten"
	// maxComparedBytes is the largest file that is read to see whether two tasks wrote the same.
	maxComparedBytes = 1 << 20
	// maxAuthors bounds what a Store remembers.
	maxAuthors = 100_000
)

// author is the task that stored a file, and the file as it did.
type author struct {
	task  string
	entry Entry
}

// keepOverwritten is for tasks that write one file. On a shared disk both might have appended
// to it, but here each has only its own part. So the earlier is set aside. beaten are the
// Puts for whose name this commit has a later one.
func (p *planner) keepOverwritten(ctx context.Context, beaten []taskPut, authors map[string]author) error {
	for name, put := range p.puts {
		last, known := authors[name]
		if known && put.task != "" && put.task != last.task && put.Replaces != last.entry && p.stays(name) {
			beaten = append([]taskPut{{moveOf(last.entry), last.task}}, beaten...)
		}
	}
	for _, loser := range beaten {
		winner := p.puts[loser.Name]
		if !loser.Mode.IsRegular() || loser.Moved && loser.From != loser.Name || winner.From == "" {
			continue
		}
		same, err := p.sameContent(ctx, winner.Put, loser.Put)
		if err != nil {
			return err
		}
		if !same {
			p.put(path.Join(overwrittenDir, loser.task, loser.Name), loser)
			p.overwritten = append(p.overwritten, loser.Name)
		}
	}
	return nil
}

func (p *planner) sameContent(ctx context.Context, a, b Put) (bool, error) {
	if a.Size != b.Size || a.Size > maxComparedBytes || a.Mode != b.Mode {
		return false, nil
	}
	var contents [2][]byte
	for i, name := range []string{a.From, b.From} {
		file, err := p.tree.Open(ctx, name, 0)
		if err != nil {
			return false, err
		}
		contents[i], err = io.ReadAll(io.LimitReader(file, maxComparedBytes))
		file.Close()
		if err != nil {
			return false, err
		}
	}
	return bytes.Equal(contents[0], contents[1]), nil
}

// noteAuthors brings a Store's authors up to date with a commit.
func (p *planner) noteAuthors(authors map[string]author) {
	for name := range authors {
		if !p.stays(name) {
			delete(authors, name)
		}
	}
	for name, put := range p.puts {
		delete(authors, name)
		if put.task != "" && put.Mode.IsRegular() && !IsAside(name) && len(authors) < maxAuthors {
			authors[name] = author{put.task, put.Entry}
		}
	}
}
