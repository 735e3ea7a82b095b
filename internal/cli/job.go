package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol/jobenv"
)

// job is a descriptor on its way to a server.
type job struct {
	// name is the one that was given, if named is set, or else the one that was derived.
	name       string
	named      bool
	origin     origin
	descriptor framework.Descriptor
	flags      *jobFlags
	// isCommand is whether it was given as a command, and not as a file.
	isCommand bool
	// dryRun keeps prepare from uploading anything.
	dryRun bool
	// secretInFile names a secret whose value is written in its file, if any is.
	secretInFile string
	// dir is where its relative sources are.
	dir string
	// shipped are the local paths of its sources, once they are sent.
	shipped []string
	// warned holds the warnings that were shown, which the server will repeat.
	warned []framework.Problem
}

// withJob makes a command that takes a job, as a file or after --, and talks to a server.
func (a *app) withJob(command *cobra.Command, run func(*session, context.Context, *job) error) *cobra.Command {
	var flags jobFlags
	command.Flags().BoolVar(&flags.resume, "resume", false, "start with the outputs of the name's last run, if it has one")
	flags.addTo(command)
	a.addServerFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		j, err := a.loadJob(command, args, &flags)
		if err != nil {
			return err
		}
		s := &session{app: a, flags: command.Flags(), secrets: j.descriptor.Secrets}
		if err := s.connect(command.Context()); err != nil {
			return err
		}
		if j.descriptor.User == framework.NewDescriptor().User && s.info.User != "" {
			j.descriptor.User.Name = s.info.User
		}
		return run(s, command.Context(), j)
	}
	return command
}

// loadJob checks all that can be checked without a server.
func (a *app) loadJob(command *cobra.Command, args []string, flags *jobFlags) (j *job, err error) {
	j = &job{flags: flags, isCommand: command.ArgsLenAtDash() == 0, dir: "."}
	if j.isCommand {
		j.origin = originHere("a command")
		j.descriptor, err = flags.describe(args)
	} else {
		err = a.readJob(command, j, args[0])
	}
	if err == nil {
		err = flags.override(&j.descriptor)
	}
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(j.descriptor) // A descriptor always encodes.
	_, _, err = framework.Decode[framework.Descriptor](text, framework.AnyFormat)
	if problems, ok := errors.AsType[framework.Problems](err); ok {
		return nil, invalid("%s", blameFlag(problems[0]))
	}
	if overridden := jobenv.Check(&j.descriptor); len(overridden) > 0 {
		return nil, invalid("%s", blameFlag(overridden[0].Problem()))
	}
	j.name = j.descriptor.Name
	j.named = j.named || flags.name != ""
	j.descriptor.Name = ""
	if flags.resume && !j.named && j.origin.file == "" {
		return nil, invalid("--resume needs a --name, since nothing else tells which job a command or a pipe goes on from")
	}
	return j, nil
}

func (a *app) readJob(command *cobra.Command, j *job, file string) (err error) {
	j.descriptor, j.warned, err = readDocument[framework.Descriptor](a, file, func() bool { return a.serverIsCompatible(command) })
	if _, lookErr := exec.LookPath(file); lookErr == nil && errors.Is(err, os.ErrNotExist) {
		return invalid("there is no file %s; to run the program, put -- before it", file)
	}
	j.dir = filepath.Dir(file)
	j.origin = originOfFile(file)
	j.secretInFile = firstWithValue(j.descriptor.Secrets)
	j.named = j.descriptor.Name != ""
	j.descriptor.Name = cmp.Or(j.descriptor.Name, nameOfFile(file))
	return err
}

// reportProblems shows what a parser found, and returns the error that ends the command.
func (a *app) reportProblems(file string, warnings []framework.Problem, err error) error {
	problems, listed := errors.AsType[framework.Problems](err)
	a.showProblems(file, warnings, problems)
	if listed {
		return exitError{status: exitInvalid}
	}
	return err
}

// readInput reads a file or, given "-", the standard input.
func readInput(file string) (text []byte, err error) {
	if file == "-" {
		text, err = io.ReadAll(io.LimitReader(os.Stdin, framework.MaxDocumentBytes+1))
	} else {
		text, err = configs.ReadDocument(file)
	}
	if err != nil {
		return nil, invalid("%w", err)
	}
	return text, nil
}

// prepare fits a job to its server, and uploads its local files.
func (s *session) prepare(ctx context.Context, j *job) error {
	if err := s.resolveOutputDir(j); err != nil {
		return err
	}
	if err := s.describeCaller(ctx, j); err != nil {
		return err
	}
	if err := s.shipSources(ctx, j); err != nil {
		return err
	}
	if j.isCommand {
		if err := s.giveFolder(ctx, j); err != nil {
			return err
		}
	}
	digestFilesInPlace(&j.descriptor)
	return nil
}

// giveFolder makes a command run in the current folder, or in a copy of it.
func (s *session) giveFolder(ctx context.Context, j *job) error {
	service := &j.descriptor.TaskRoles[commandRole].TaskService
	here, err := os.Getwd()
	switch {
	case j.flags.noFolder:
		return nil
	case err != nil:
		return fmt.Errorf("find the current folder: %w", err)
	case !utf8.ValidString(here):
		return invalid("the current folder, %q, has a name that is not UTF-8; rename it, or give --no-folder", here)
	case !s.sharesMachine():
	case s.runsInPlace(here):
		service.WorkingDir = here
		s.pointToSources(service)
		return nil
	case isTooBroadToShip(here):
		return nil
	}
	return s.shipCurrentFolder(ctx, j, here)
}

// send submits a job on the condition that its name's holder is still as it was read.
func (s *session) send(ctx context.Context, j *job, to holder, replace bool) (client.Submission, error) {
	if j.flags.resume && j.takesOver(to) {
		return client.Submission{}, fmt.Errorf("job %s came from %s; to go on with its outputs, give --name %[1]s", to.name, to.source())
	}
	// Another file's versions say nothing about this one's, and must not hand it that job's outputs.
	replace = replace || j.takesOver(to) && to.place != ""
	options := client.SubmitOptions{Create: !to.taken, Replace: replace, Resume: j.flags.resume, DryRun: j.dryRun, Origin: j.origin.place}
	submission, err := s.api().IfMatch(to.etag).Submit(ctx, to.name, &j.descriptor, options)
	if err == nil {
		s.app.console.warn(unseenWarnings(submission.Warnings, j.warned)...)
		s.tellName(j, to)
	}
	return submission, err
}

// tellChanges says what a submission does to a job that was there before, or that is to be resumed.
func (s *session) tellChanges(submission client.Submission, resumes bool) {
	if submission.Action == client.Created && !resumes {
		return
	}
	for _, change := range submission.Changes {
		s.app.console.say("%s: %s", submission.FrameworkName, printable(change))
	}
}

// unseenWarnings leaves out of a server's warnings those that were already shown.
func unseenWarnings(warnings []string, shown []framework.Problem) []string {
	return slices.DeleteFunc(slices.Clone(warnings), func(warning string) bool {
		return slices.ContainsFunc(shown, func(problem framework.Problem) bool {
			return strings.HasSuffix(warning, problem.Path+": "+problem.Message)
		})
	})
}
