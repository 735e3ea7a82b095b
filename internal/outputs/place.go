package outputs

// Place is where a job's outputs are. It is chosen once, and stored with the job.
type Place struct {
	Kind Kind `json:"kind"`
	// Path is an absolute path for Shared and OnHDFS, and for OnServer the name of a
	// folder among the servers' outputs.
	Path string `json:"path"`
	// Chosen says that the descriptor named the place.
	Chosen bool `json:"chosen,omitempty"`
	// ChosenBy is then the uid of that descriptor's run, which a run that resumes it keeps.
	ChosenBy string `json:"chosenBy,omitempty"`
	// Found is what a chosen place held before that run. It is empty until the run starts.
	Found Found `json:"found,omitempty"`
	// User is as whom a server reaches a place on HDFS.
	User string `json:"user,omitempty"`
	// Account is the Unix user whose tasks write a Shared place, unless that is the server's
	// own. The server uses the place only with that user's rights.
	Account string `json:"account,omitempty"`
	// CopyOf and CopyOfAccount are the Path and Account of the place that this one starts as a
	// copy of, since its run resumes one that had another account.
	CopyOf        string `json:"copyOf,omitempty"`
	CopyOfAccount string `json:"copyOfAccount,omitempty"`
}

// Found is what was at a path.
type Found string

// What may be found.
const (
	FoundNothing Found = "nothing"
	FoundEmpty   Found = "empty"
	FoundInUse   Found = "inUse"
)

// WasFree reports whether a chosen place is known to have held nothing before the run.
func (p *Place) WasFree() bool { return p.Found == FoundNothing || p.Found == FoundEmpty }

// Kind says how tasks reach a Place.
type Kind string

// The kinds of place. Only a Shared folder is written by the tasks themselves. For the
// others each task has a local folder, and its executor mirrors that.
const (
	Shared   Kind = "shared"
	OnHDFS   Kind = "hdfs"
	OnServer Kind = "server"
)
