package yarn

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

// This file encodes the requests of YARN's protocols. The numbers are the
// field numbers of Hadoop's messages.

type message = rpc.Message

const (
	anyNode = "*"
	// askPriority is the same for every ask, so that ids alone order them. The AM's
	// own container has 0.
	askPriority = 1

	plainFile             = 2
	publicVisibility      = 1
	applicationVisibility = 3
)

var finalStatusNumbers = map[FinalStatus]int64{Undefined: 0, Succeeded: 1, Failed: 2, Killed: 3}

func encodeRegister(request RegisterRequest) message {
	return message{}.Text(1, request.Host).Int(2, int64(request.Port)).Text(3, request.TrackingURL)
}

func encodeFinish(status FinalStatus, diagnostics string) (message, error) {
	number, ok := finalStatusNumbers[status]
	if !ok {
		return nil, fmt.Errorf("final status %q is none of %s, %s and %s", status, Succeeded, Failed, Killed)
	}
	return message{}.Text(1, strings.ToValidUTF8(diagnostics, "\uFFFD")).Int(3, number), nil
}

func encodeAllocate(responseID int32, changes batch, countsGPUs bool) message {
	var request message
	for _, ask := range changes.cancels {
		// The RM checks size and label even for a count of 0, and the cluster's
		// maximum may have shrunk since. Neither is part of an entry's key.
		request = appendAsk(request, Ask{ID: ask.ID, Hosts: ask.Hosts}, 0)
	}
	for _, ask := range changes.asks {
		if !countsGPUs {
			ask.Resource.GPUs = 0
		}
		request = appendAsk(request, ask, 1)
	}
	for _, text := range changes.releases {
		if id, err := ParseContainerID(text); err == nil {
			request = request.Bytes(2, encodeContainerID(id))
		}
	}
	return request.Int(4, int64(responseID)).Float(5, withPulse(changes.progress, responseID))
}

// appendAsk adds an ask's entries. The RM grants nothing without the entry for
// any node, and keeps to the hosts only if that entry and their racks' forbid
// relaxing. Only the entry for any node may carry a label.
func appendAsk(request message, ask Ask, count int64) message {
	entry := func(name string, relax bool) message {
		return message{}.Bytes(1, message{}.Int(1, askPriority)).Text(2, name).Bytes(3, encodeResource(ask.Resource)).
			Int(4, count).Bool(5, relax).Int(8, ask.ID)
	}
	racks := map[string]bool{}
	for _, host := range ask.Hosts {
		request = request.Bytes(1, entry(host.Name, true))
		if !racks[host.Rack] {
			racks[host.Rack] = true
			request = request.Bytes(1, entry(host.Rack, false))
		}
	}
	anywhere := entry(anyNode, len(ask.Hosts) == 0)
	if ask.Label != nil {
		anywhere = anywhere.Text(6, *ask.Label)
	}
	return request.Bytes(1, anywhere)
}

func encodeResource(resource Resource) message {
	encoded := message{}.Int(1, resource.MemoryMB).Int(2, resource.VCores)
	if resource.GPUs != 0 {
		encoded = encoded.Bytes(3, message{}.Text(1, gpuResource).Int(2, resource.GPUs).Text(3, "").Int(4, 0))
	}
	return encoded
}

// encodeContainerID leaves out field 1, as Java does: the attempt names the application.
func encodeContainerID(id ContainerID) message {
	return message{}.Bytes(2, encodeAttemptID(id.Attempt)).Int(3, id.Epoch<<sequenceBits|id.Sequence)
}

func encodeAttemptID(id AttemptID) message {
	application := message{}.Int(1, int64(id.Application.Sequence)).Int(2, id.Application.ClusterMillis)
	return message{}.Bytes(1, application).Int(2, int64(id.Number))
}

func encodeStart(launch LaunchContext, containerToken []byte) message {
	var context message
	for _, name := range slices.Sorted(maps.Keys(launch.Files)) {
		context = context.Bytes(1, message{}.Text(1, name).Bytes(2, encodeLocalFile(launch.Files[name])))
	}
	if tokens, _ := launch.tokens(); len(tokens)+len(launch.Secrets) > 0 { // The launch has been validated.
		context = context.Bytes(2, credentials.Credentials{Tokens: tokens, Secrets: launch.Secrets}.Marshal())
	}
	for _, name := range slices.Sorted(maps.Keys(launch.Env)) {
		context = context.Bytes(4, message{}.Text(1, name).Text(2, launch.Env[name]))
	}
	context = context.Text(5, launch.Command)
	if launch.Operator != "" {
		const view, modify = 1, 2
		context = context.Bytes(6, message{}.Int(1, view).Text(2, launch.Operator)).Bytes(6, message{}.Int(1, modify).Text(2, launch.Operator))
	}
	return message{}.Bytes(1, message{}.Bytes(1, context).Bytes(2, containerToken))
}

// encodeLocalFile takes a file that has been validated.
func encodeLocalFile(file LocalFile) message {
	u, _ := url.Parse(file.URL)
	// An absent port would read as port 0.
	port, err := strconv.ParseInt(u.Port(), 10, 32)
	if err != nil {
		port = -1
	}
	location := message{}.Text(1, u.Scheme)
	if u.Host != "" {
		location = location.Text(2, strings.TrimSuffix(u.Host, ":"+u.Port()))
	}
	location = location.Int(3, port).Text(4, u.Path)
	visibility := int64(applicationVisibility)
	if file.Public {
		visibility = publicVisibility
	}
	return message{}.Bytes(1, location).Int(2, file.Size).Int(3, file.ModifiedMillis).Int(4, plainFile).Int(5, visibility)
}
