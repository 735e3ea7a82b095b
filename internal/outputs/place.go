package outputs

// Place is where a job's outputs are. It is chosen once, and stored with the job.
type Place struct {
	Kind Kind `json:"kind"`
	// Path is an absolute path for Shared and OnHDFS, and for OnServer the name of a
	// folder among the servers' outputs.
	Path string `json:"path"`
	// Chosen says that the descriptor named the place.
	Chosen bool `json:"chosen,omitempty"`
}

// Kind says how tasks reach a Place.
type Kind string

// The kinds of place. Only a Shared folder is written by the tasks themselves. For the
// others each task has a local folder, and its executor mirrors that.
const (
	Shared   Kind = "shared"
	OnHDFS   Kind = "hdfs"
	OnServer Kind = "server"
)
