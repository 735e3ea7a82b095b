// Package outputs is where a job's results are kept, and how they get there.
package outputs
