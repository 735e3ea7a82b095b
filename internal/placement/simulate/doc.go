// Package simulate runs the production selector without a cluster: Replay on a
// trace in openb's format, and PickGPUs on one machine's topology. Their results
// are what `heddle simulate` prints, as JSON or through String.
package simulate
