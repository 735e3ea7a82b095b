package localnode

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const (
	runtimeKey          = "yarn.nodemanager.runtime.linux."
	dockerImageVariable = "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"
)

// WithLargeShm returns a Master whose Docker containers get a /dev/shm of half the node's memory,
// in place of Docker's 64 MB. YARN cannot pass --shm-size, but it lets anyone mount a tmpfs, and
// Docker then leaves its own out. What is stored there counts as the container's memory.
//
// The other nodes are taken to be set up like this one.
func (s Settings) WithLargeShm(master yarn.Master) yarn.Master {
	m := &shmMaster{Master: master, defaultRuntime: s(runtimeKey + "type")}
	for _, key := range []string{"docker.default-ro-mounts", "docker.default-rw-mounts", "docker.default-tmpfs-mounts"} {
		if mountsShm(s(runtimeKey + key)) {
			m.nodesMountShm.Store(true)
		}
	}
	return m
}

type shmMaster struct {
	yarn.Master
	defaultRuntime string
	// nodesMountShm says that the admin has seen to it. Docker refuses a second mount at one path.
	nodesMountShm atomic.Bool
}

func (m *shmMaster) StartContainer(ctx context.Context, container yarn.Container, launch yarn.LaunchContext) error {
	tmpfs := launch.Env[protocol.DockerTmpfsVariable]
	mounted := m.nodesMountShm.Load() || mountsShm(tmpfs) || mountsShm(launch.Env[protocol.DockerMountsVariable])
	if m.usesDocker(launch.Env) && !mounted {
		env := map[string]string{}
		maps.Copy(env, launch.Env)
		env[protocol.DockerTmpfsVariable] = strings.TrimPrefix(tmpfs+","+protocol.ShmPath, ",")
		launch.Env = env
	}
	return m.Master.StartContainer(ctx, container, launch)
}

func (m *shmMaster) usesDocker(env map[string]string) bool {
	runtime := cmp.Or(env[protocol.RuntimeTypeVariable], m.defaultRuntime)
	return runtime == "docker" || runtime == "" && env[dockerImageVariable] != ""
}

// Allocate learns of an admin's mount that this node's settings do not show. The task never
// started, so its retry is free.
func (m *shmMaster) Allocate(ctx context.Context, request yarn.AllocateRequest) (yarn.AllocateResponse, error) {
	reply, err := m.Master.Allocate(ctx, request)
	for _, status := range reply.Completed {
		if strings.Contains(status.Diagnostics, "Duplicate mount point: "+protocol.ShmPath) {
			m.nodesMountShm.Store(true)
		}
	}
	return reply, err
}

// mountsShm reads a list of mounts, each like TARGET or SOURCE:TARGET[:MODE].
func mountsShm(list string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(mount string) bool {
		parts := strings.Split(strings.TrimSpace(mount), ":")
		target := path.Clean(parts[min(1, len(parts)-1)])
		return target == protocol.ShmPath || target == path.Dir(protocol.ShmPath)
	})
}
