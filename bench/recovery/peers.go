//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/heddle/heddle/test/rig"
)

// command is a script, and the program that Heddle is given to run it with.
type command struct {
	program, script string
	flags           []string
}

func (c command) arguments(j *job) []string { return append([]string{c.script, j.folder}, c.flags...) }

func (b *bench) train(flags ...string) command { return command{b.python, b.script("train.py"), flags} }

func startLogged(process *exec.Cmd, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	process.Stdout = file
	process.Stderr = file
	return process.Start()
}

// peer marks the processes of a job that Heddle does not run, so that all can be found.
type peer struct {
	mark        string
	environment []string
}

func (b *bench) peerOf(j *job) peer { return peer{"RECOVERY_JOB=" + j.folder, b.environment()} }

func (p peer) command(argv []string, env ...string) *exec.Cmd {
	process := exec.Command(argv[0], argv[1:]...)
	process.Env = slices.Concat(os.Environ(), p.environment, env, []string{p.mark})
	return process
}

func (p peer) processes() []int { return rig.ProcessesWith(p.mark + "\x00") }

func (p peer) check(context.Context) error {
	if len(p.processes()) == 0 {
		return fmt.Errorf("all processes with %s have ended", p.mark)
	}
	return nil
}

func (p peer) end() { killAll(p.processes) }

// torchrun restarts its workers by itself, and has nothing to prepare.
type torchrun struct{ peer }

func (torchrun) awaitReady(context.Context, *job) error { return nil }

func (b *bench) startTorchrun(ctx context.Context, c command) (*job, error) {
	j, err := b.newJob()
	if err != nil {
		return nil, err
	}
	t := torchrun{b.peerOf(j)}
	argv := []string{b.python, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2", "--max-restarts", "1000"}
	// If the workers share the agent's store, they may find the addresses of their dead predecessors there, and hang.
	agent := t.command(append(argv, c.arguments(j)...), "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1")
	if err := startLogged(agent, j.path("log")); err != nil {
		return nil, err
	}
	go func() { _ = agent.Wait() }() // Only to reap it.
	return j, j.startedBy(ctx, t)
}

func (j *job) startedBy(ctx context.Context, l launcher) error {
	j.launcher = l
	_, err := j.awaitRanks(ctx)
	if err != nil {
		j.end()
	}
	return err
}

// sketch keeps two successors that have done their imports, and lets them go the moment that a rank dies.
type sketch struct {
	peer
	argv    []string
	running *generation
	// stop keeps the successors from being let go.
	stop context.CancelFunc
}

// generation is two processes of successor.py.
type generation struct {
	processes []*exec.Cmd
	inputs    []io.Writer
	// died gets a value for each that ends.
	died chan struct{}
}

func (b *bench) startSketch(ctx context.Context, c command) (*job, error) {
	j, err := b.newJob()
	if err != nil {
		return nil, err
	}
	s := &sketch{peer: b.peerOf(j), argv: append([]string{b.python, b.script("successor.py"), j.path("modules")}, c.arguments(j)...), stop: func() {}}
	s.running, err = s.spawn(j)
	if err == nil {
		err = s.running.release()
	}
	if err != nil {
		s.end()
		return nil, err
	}
	return j, j.startedBy(ctx, s)
}

func (s *sketch) spawn(j *job) (*generation, error) {
	const world = 2
	g := &generation{died: make(chan struct{}, world)}
	for rank := range world {
		process := s.command(s.argv, "MASTER_ADDR=127.0.0.1", "WORLD_SIZE=2", "LOCAL_WORLD_SIZE=2", fmt.Sprint("RANK=", rank), fmt.Sprint("LOCAL_RANK=", rank))
		input, err := process.StdinPipe()
		if err != nil {
			return nil, err
		}
		if err := startLogged(process, j.path("log")); err != nil {
			return nil, err
		}
		go func() {
			_ = process.Wait() // It is killed.
			g.died <- struct{}{}
		}()
		g.processes = append(g.processes, process)
		g.inputs = append(g.inputs, input)
	}
	return g, nil
}

func (g *generation) release() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // It is a TCP address.
	err = listener.Close()
	for _, input := range g.inputs {
		_, unsent := fmt.Fprintln(input, port)
		err = errors.Join(err, unsent)
	}
	return err
}

func (s *sketch) awaitReady(ctx context.Context, j *job) error {
	exists := func(name string) bool {
		_, err := os.Stat(j.path(name))
		return err == nil
	}
	if err := errors.Join(os.RemoveAll(j.path("modules")), syscall.Kill(j.ranks[0].pid, syscall.SIGUSR1)); err != nil {
		return err
	}
	if err := await(ctx, "the sketch's list of modules", func() (bool, error) { return exists("modules"), nil }); err != nil {
		return err
	}
	next, err := s.spawn(j)
	if err != nil {
		return err
	}
	last := s.running
	s.running = next
	ctx, s.stop = context.WithCancel(ctx)
	go func() {
		select {
		case <-ctx.Done():
		case <-last.died:
			for _, process := range last.processes {
				_ = process.Process.Kill() // One has gone already.
			}
			_ = next.release() // If that fails, so does the wait for a step.
		}
	}()
	return await(ctx, "the sketch's successors", func() (bool, error) {
		return !slices.ContainsFunc(next.processes, func(p *exec.Cmd) bool { return !exists(fmt.Sprint("ready-", p.Process.Pid)) }), nil
	})
}

func (s *sketch) end() {
	s.stop()
	s.peer.end()
}
