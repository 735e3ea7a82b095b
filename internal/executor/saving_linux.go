package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/workfiles"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/mirror"
	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/internal/protocol"
)

// quietSaving is how long a run that has ended saves before the AM is told so.
const quietSaving = 10 * time.Millisecond

// saving is a run's care for its outputs, from just before its command starts.
type saving struct {
	spec *protocol.Spec
	end  mirror.End
	// ends and followed lead to and from the container's mirror, if it has one.
	ends     chan mirror.End
	followed chan error
}

func (c *container) outputDir(spec *protocol.Spec) string {
	if c.mirror != nil {
		return c.mirror.Dir
	}
	return spec.OutputDir
}

// prepareOutputs makes the output folder. A member of a gang fills it too, while it waits for the others.
func (r *run) prepareOutputs(spec *protocol.Spec) error {
	var err error
	switch {
	case spec.OutputDir != "":
		err = makeOutputDir(spec)
	case spec.Mirror != nil && r.mirror == nil:
		r.mirror, err = r.newMirror(r.ctx, spec)
	}
	if err != nil {
		return fmt.Errorf("create the output folder: %w", err)
	}
	if spec.Mirror == nil || !spec.Mirror.Gang {
		return nil
	}
	return r.restore(r.mirror.Warm, spec)
}

// makeOutputDir leaves a folder that exists as it is. Those above it may serve other jobs too.
func makeOutputDir(spec *protocol.Spec) error {
	if !spec.CloseOutputDir {
		return os.MkdirAll(spec.OutputDir, 0o777)
	}
	if err := os.MkdirAll(filepath.Dir(spec.OutputDir), 0o777); err != nil {
		return err
	}
	return os.MkdirAll(spec.OutputDir, 0o700)
}

func (c *container) newMirror(ctx context.Context, spec *protocol.Spec) (*mirror.Mirror, error) {
	tree, err := remote.Open(spec.Mirror.Place, remote.Access{
		HDFS: spec.HDFS, FileSystems: c.link.fileSystems,
		Client: c.link.client, Servers: c.link.servers, Authorization: c.link.caller.Bearer(c.link.secret),
	})
	if err != nil {
		return nil, err
	}
	home, err := c.claimOutputsHome(ctx, spec)
	if err != nil {
		return nil, err
	}
	return mirror.New(mirror.Config{
		Dir: filepath.Join(home, "outputs"), Scratch: filepath.Join(home, "saving"), Container: c.id, Task: spec.Task,
		Tree: tree, Processes: taskProcesses{c}, Settle: mirror.SettleTime, Log: c.log,
		Call: func(ctx context.Context, report protocol.SaveReport) (order protocol.SaveOrder, err error) {
			err = c.link.call(ctx, protocol.SavePath, report, &order)
			return order, err
		},
	})
}

// taskProcesses are those of whichever keeper the container has.
type taskProcesses struct{ *container }

func (p taskProcesses) Writers() map[string]keeper.Writer { return p.keeper.Writers(p.mirror.Dir) }

func (p taskProcesses) Pause(aim func()) (resume func()) { return p.keeper.Pause(aim) }

func (r *run) restore(step func(context.Context, int, protocol.Mirror) error, spec *protocol.Spec) error {
	busy := &activity{report: r.reportActivity}
	busy.begin(framework.Restoring, protocol.OutputsActivity)
	defer busy.end()
	return step(r.ctx, r.number, *spec.Mirror)
}

// beginSaving brings a local output folder up to date, and has it saved from then on.
func (r *run) beginSaving(spec *protocol.Spec) error {
	if r.mirror == nil {
		r.saving = &saving{spec: spec}
		return nil
	}
	if err := r.restore(r.mirror.Restore, spec); err != nil {
		return err
	}
	s := &saving{spec: spec, ends: make(chan mirror.End, 1), followed: make(chan error, 1)}
	r.saving = s
	go func() { s.followed <- r.mirror.Follow(r.owned, s.ends) }()
	return nil
}

// noteEnd records how the processes have ended. A shell reports the signal that killed its
// last program as its own status.
func (s *saving) noteEnd(exit protocol.Exit, processes []*keeper.Process) {
	const lastSignal = 64
	s.end.Succeeded = exit.Cause == protocol.Finished && exit.Code == 0
	for _, process := range processes {
		signalled := process.Code > 128 && process.Code <= 128+lastSignal
		if signalled && (s.end.KilledAt.IsZero() || process.Ended.Before(s.end.KilledAt)) {
			s.end.KilledAt = process.Ended
		}
	}
}

// finishSaving is called when no process of the run is left. It adds to the exit what is not saved.
func (r *run) finishSaving(exit protocol.Exit) protocol.Exit {
	s := r.saving
	if s == nil {
		return exit
	}
	var files []workfiles.File
	if s.spec.WorkFilesBytes > 0 && r.outputDir(s.spec) != "" {
		files, exit.LeftOut = r.workFiles.Changed(r.workingDir(s.spec), s.spec.WorkFilesBytes)
	}
	var err error
	if r.mirror == nil {
		err = copyWorkFiles(files, s.spec)
	} else {
		s.end.WorkFiles = map[string]string{}
		for _, file := range files {
			s.end.WorkFiles[file.Name] = file.Path
		}
		s.ends <- s.end
		err = <-s.followed
		exit.CutOff = nameSome(r.mirror.CutOff())
	}
	if err != nil {
		exit.Unsaved = err.Error()
	}
	if exit.Unsaved+exit.LeftOut+exit.CutOff != "" {
		r.log.WithFields(logrus.Fields{"unsaved": exit.Unsaved, "leftOut": exit.LeftOut, "cutOff": exit.CutOff}).Warn("Not all outputs are stored")
	}
	return exit
}

func nameSome(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return strconv.Quote(names[0])
	}
	return fmt.Sprintf("%q and %d more", names[0], len(names)-1)
}

// copyWorkFiles is for a shared output folder.
func copyWorkFiles(files []workfiles.File, spec *protocol.Spec) error {
	_ = makeOutputDir(spec) // The task may have removed it. If this fails, so does each copy.
	tree := outputs.NewFolder(spec.OutputDir)
	defer tree.Close()
	return outputs.InParallel(context.Background(), files, func(ctx context.Context, file workfiles.File) error {
		if err := copyWorkFile(ctx, tree, file.Path, path.Join(outputs.WorkDir, spec.Task, file.Name)); err != nil {
			return fmt.Errorf("keep %q of the working folder: %w", file.Name, err)
		}
		return nil
	})
}

func copyWorkFile(ctx context.Context, tree outputs.Tree, local, name string) error {
	source, err := os.Open(local)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	entry, _ := outputs.Describe(name, info)
	if kept, err := tree.Stat(ctx, name); err == nil && kept == entry {
		return nil
	}
	entry.Name = path.Join(path.Dir(name), ".partial-"+rand.Text())
	err = tree.Create(ctx, entry, source)
	if err == nil {
		err = tree.Rename(ctx, entry.Name, name)
	}
	if err != nil {
		_ = tree.RemoveAll(ctx, entry.Name) // The first error is the one to report.
	}
	return err
}
