package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
	"github.com/heddle/heddle/internal/protocol/jobenv"
	"github.com/heddle/heddle/internal/server"
)

// readDocument shows every warning and problem of a file, each with its line.
func readDocument[T framework.Document](a *app, file string, launcherCompat func() bool) (document T, warnings []framework.Problem, err error) {
	text, err := readInput(file)
	if err != nil {
		return document, nil, err
	}
	document, warnings, err = decode[T](text, launcherCompat)
	return document, warnings, a.reportProblems(file, warnings, err)
}

// decode refuses what a server would refuse of a new document. It asks for the server's
// mode only if that changes the verdict, so that most files are checked without a call.
func decode[T framework.Document](text []byte, launcherCompat func() bool) (document T, warnings []framework.Problem, err error) {
	document, warnings, err = framework.DecodeStrict[T](text, framework.AnyFormat)
	if err != nil {
		tolerated, moreWarnings, otherErr := framework.Decode[T](text, framework.AnyFormat)
		if fmt.Sprint(otherErr) != err.Error() && launcherCompat() {
			document, warnings, err = tolerated, moreWarnings, otherErr
		}
	}
	descriptor, isDescriptor := any(&document).(*framework.Descriptor)
	if err != nil || !isDescriptor {
		return document, warnings, err
	}
	var problems framework.Problems
	for _, variable := range jobenv.Check(descriptor) {
		problem := variable.Problem()
		problem.Line = syntax.LineOf(text, variable.Keys...)
		problems = append(problems, problem)
	}
	if len(problems) > 0 {
		return document, warnings, problems
	}
	return document, warnings, nil
}

// serverIsCompatible reports whether the command's server runs with --launcher-compat or,
// if one is yet to be started, whether it would. It starts none.
func (a *app) serverIsCompatible(command *cobra.Command) bool {
	s := &session{app: a, flags: command.Flags()}
	err := s.find()
	if errors.Is(err, server.ErrNotRunning) {
		config, _, _ := configs.Load(s.flags) // A bad setting is reported if a server has to be started.
		return config.Master.Compat
	}
	if err == nil {
		err = s.fetchInfo(command.Context())
	}
	if err != nil {
		a.console.warn("cannot ask whether the server has --launcher-compat: " + err.Error())
	}
	return s.info.LauncherCompat
}
