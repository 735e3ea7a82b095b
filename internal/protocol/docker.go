package protocol

// ShmPath is where Linux keeps shared memory.
const ShmPath = "/dev/shm"

// These variables of a launch choose YARN's container runtime, and list Docker's mounts.
const (
	RuntimeTypeVariable  = "YARN_CONTAINER_RUNTIME_TYPE"
	DockerMountsVariable = "YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS"
	DockerTmpfsVariable  = "YARN_CONTAINER_RUNTIME_DOCKER_TMPFS_MOUNTS"
)
