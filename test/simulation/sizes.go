package simulation

import "strconv"

// hasSpares reports whether an application may save a container with its job's record alone. Most
// never do, and reading the store after each of their writes would slow the storms down.
func (w *World) hasSpares(app *application) bool {
	return len(app.containers) > len(w.program(app.config.Framework).live)
}

// worldSize is the number of tasks that a command was told of, or 0 without a runtime.
func (c *command) worldSize() int {
	size, _ := strconv.Atoi(c.meeting().size)
	return size
}

// checkSize: a spare never starts, and a gang starts only at a size that its script can run with.
func (w *World) checkSize(c *command) {
	least, _ := c.word("least")
	unit, _ := c.word("unit")
	rank, _ := strconv.Atoi(c.spec.Env["PET_NODE_RANK"])
	index, _ := strconv.Atoi(c.spec.Env["TASK_INDEX"])
	switch workers := c.worldSize() - (rank - index); {
	case c.spec.Spare:
		w.violate("the spare %s was started", c.name)
	case c.spec.Env["TASK_ROLE_NAME"] != "worker":
	case workers < least || unit > 0 && workers%unit != 0:
		w.violate("%s was started as one of %d workers", c.task(), workers)
	}
}
