package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle/heddle/internal/base/syntax"
)

// numberValue is a whole number. pflag's own would read 010 as eight.
type numberValue[T int | int64] struct{ value *T }

// numberFlag stores the flag's default, and returns the value to declare it with.
func numberFlag[T int | int64](value *T, byDefault T) pflag.Value {
	*value = byDefault
	return numberValue[T]{value}
}

func (numberValue[T]) Type() string     { return "N" }
func (n numberValue[T]) String() string { return strconv.FormatInt(int64(*n.value), 10) }

func (n numberValue[T]) Set(text string) error {
	parsed, err := syntax.ParseInteger(text)
	if errors.Is(err, strconv.ErrRange) {
		return errors.New("is too large")
	}
	if err != nil {
		return errors.New("must be a whole number")
	}
	*n.value = T(parsed)
	return nil
}

// optionalNumber is a flag that leaves its pointer nil unless it is given.
type optionalNumber struct{ value **int }

func (optionalNumber) String() string { return "" }
func (optionalNumber) Type() string   { return "N" }

func (o optionalNumber) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("use a whole number from 0 up")
	}
	*o.value = &n
	return nil
}

// timeValue is a duration as config files write one. Its zero is not shown as a default.
type timeValue time.Duration

func timeFlag(flags *pflag.FlagSet, value *time.Duration, name, usage string) {
	flags.Var((*timeValue)(value), name, usage)
}

func (*timeValue) Type() string { return "TIME" }

func (t *timeValue) String() string {
	if *t == 0 {
		return ""
	}
	return time.Duration(*t).String()
}

func (t *timeValue) Set(text string) error {
	parsed, err := syntax.ParseDuration(text)
	if err != nil {
		return err
	}
	if parsed < 0 {
		return errors.New("must not be negative")
	}
	*t = timeValue(parsed)
	return nil
}

func completeFlag(command *cobra.Command, flag string, choices ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// arguments accepts the named arguments. A name in brackets is optional, and
// one that ends in dots may repeat.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		repeats := len(names) > 0 && strings.Contains(names[len(names)-1], "...")
		switch {
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing", strings.TrimRight(names[len(args)], "."))
		case len(args) > len(names) && !repeats:
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// seconds rounds up, so that a short time does not become "no limit".
func seconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }
