package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// taskRange is the value of --tasks: a number, or MIN:MAX for an elastic gang.
type taskRange struct {
	// least is 0 for a plain number.
	least, most int
}

func (*taskRange) Type() string { return "N|MIN:MAX" }

func (r *taskRange) String() string {
	if r.least == 0 {
		return strconv.Itoa(r.most)
	}
	return fmt.Sprintf("%d:%d", r.least, r.most)
}

func (r *taskRange) Set(text string) error {
	*r = taskRange{}
	least, most, elastic := strings.Cut(text, ":")
	if !elastic {
		if err := numberFlag(&r.most, 0).Set(text); err != nil {
			return fmt.Errorf("%w, or MIN:MAX as in 2:8", err)
		}
		return nil
	}
	err := errors.Join(numberFlag(&r.least, 0).Set(least), numberFlag(&r.most, 0).Set(most))
	if err != nil || r.least < 1 || r.least > r.most {
		return errors.New("must be MIN:MAX, as in 2:8, with MIN from 1 to MAX")
	}
	return nil
}
