package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/heddle/heddle/am"
	"github.com/heddle/heddle/internal/executor"
	"github.com/heddle/heddle/internal/executor/keeper"
)

// containerMain runs one of the processes that live in containers, if name is one.
func containerMain(name string) (status int, ok bool) {
	switch name {
	case "executor":
		return executor.Main(), true
	case "keeper":
		return keeper.Main(), true
	case "am":
		return masterMain(), true
	}
	return 0, false
}

func masterMain() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	keeper.ShedPagesSoon() // Most of what its start touches, the AM never needs again.
	if err := am.Main(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "heddle am: %v\n", err)
		return exitFailure
	}
	return 0
}
