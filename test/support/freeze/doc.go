// Package freeze holds processes as a debugger does, for tests and benchmarks.
package freeze
