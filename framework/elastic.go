package framework

// MaxSpareTaskNumber bounds a role's spares, which are stored in one record.
const MaxSpareTaskNumber = 100

// Spare is a container that a job holds beyond its tasks'. It waits to take a lost task's
// place, or to join an elastic gang.
type Spare struct {
	TaskRoleName string `json:"taskRoleName"`
	ContainerID  string `json:"containerId"`
	Host         string `json:"containerHost"`
	GPUs         GPUSet `json:"containerGpus"`
	// Ready says that its sources are fetched.
	Ready  bool   `json:"ready"`
	Warmth Warmth `json:"containerWarmth,omitzero"`
}
