package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/internal/secrets"
)

// fileReport is the result of checking one file.
type fileReport struct {
	File     string              `json:"file"`
	Valid    bool                `json:"valid"`
	Errors   []framework.Problem `json:"errors"`
	Warnings []framework.Problem `json:"warnings"`
	// Descriptor is a valid one as the server would store it, with its defaults.
	Descriptor *framework.Descriptor `json:"descriptor,omitempty"`

	summary string
}

func (a *app) validateCommand() *cobra.Command {
	var strict bool
	command := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check descriptors, or a fair-scheduler.xml",
		Long: `Check descriptors, and report every problem with its line. An XML file is checked
as a fair-scheduler.xml, and refused where Hadoop would refuse it. Unknown keys
and fractional counts are errors, or with --launcher-compat warnings, as on a server.

With -o json each file gives one object, which holds a descriptor with its defaults filled in.`,
		Example: `  heddle validate job.yaml
  heddle validate --strict fair-scheduler.xml`,
		Args: arguments("FILE..."),
		RunE: func(command *cobra.Command, files []string) (result error) {
			config, _, _ := configs.Load(command.Flags()) // A server's other settings do not matter here.
			for _, file := range files {
				v := checkFile(file, config.Master.Compat)
				v.Valid = v.Valid && (!strict || len(v.Warnings) == 0)
				if !v.Valid {
					result = exitError{status: exitInvalid}
				}
				if err := a.printFileReport(v); err != nil {
					return err
				}
			}
			return result
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	command.Flags().Bool("launcher-compat", false, "check as a server with --launcher-compat does")
	a.addOutputFlag(command)
	return command
}

func (a *app) printFileReport(v fileReport) error {
	if a.format != jsonFormat {
		a.showProblems(v.File, v.Warnings, v.Errors)
	}
	if !v.Valid {
		return a.print(v, "")
	}
	return a.print(v, printable(v.File+" is valid: "+v.summary))
}

func (a *app) showProblems(file string, warnings, problems []framework.Problem) {
	for _, warning := range warnings {
		a.console.warn(warning.In(file))
	}
	for _, problem := range problems {
		a.console.fail(problem.In(file))
	}
}

func checkFile(file string, launcherCompat bool) fileReport {
	v := fileReport{File: file, Errors: []framework.Problem{}, Warnings: []framework.Problem{}}
	var warnings []framework.Problem
	data, err := readInput(file)
	switch {
	case err != nil:
	case strings.EqualFold(filepath.Ext(file), ".xml") || bytes.HasPrefix(bytes.TrimSpace(text.Decode(data)), []byte("<")):
		_, warnings, err = parseAllocations(data)
		v.summary = "a FairScheduler allocation file"
	default:
		warnings, err = v.checkDescriptor(data, launcherCompat)
	}
	v.Warnings = append(v.Warnings, warnings...)
	if problems, ok := errors.AsType[framework.Problems](err); ok {
		v.Errors = problems
	} else if unread, ok := errors.AsType[*os.PathError](err); ok {
		v.Errors = []framework.Problem{{Message: unread.Err.Error()}}
	} else if err != nil {
		v.Errors = []framework.Problem{{Message: err.Error()}}
	}
	v.Valid = err == nil
	return v
}

func (v *fileReport) checkDescriptor(data []byte, launcherCompat bool) (warnings []framework.Problem, err error) {
	descriptor, warnings, err := decode[framework.Descriptor](data, func() bool { return launcherCompat })
	if err != nil {
		return warnings, err
	}
	total := framework.Summarize(&framework.Request{Descriptor: descriptor}, &framework.Status{})
	secrets.Withhold(&descriptor)
	v.Descriptor = &descriptor
	v.summary = fmt.Sprintf("%s, %s, %s", plural(total.TotalTaskRoleNumber, "role"), plural(total.TotalTaskNumber, "task"), plural(total.TotalGPUNumber, "GPU"))
	return warnings, nil
}

// parseAllocations gives an allocation file's problems the form of a descriptor's.
func parseAllocations(data []byte) (file *allocfile.File, warnings []framework.Problem, err error) {
	file, err = allocfile.Parse(data)
	if err != nil {
		if problem, ok := errors.AsType[allocfile.Problem](err); ok {
			err = framework.Problems{{Line: problem.Line, Message: problem.Message}}
		}
		return nil, nil, err
	}
	for _, warning := range file.Warnings {
		warnings = append(warnings, framework.Problem{Line: warning.Line, Message: warning.Message})
	}
	return file, warnings, nil
}
