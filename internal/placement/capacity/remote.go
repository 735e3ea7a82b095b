package capacity

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/protocol"
)

// remoteTimeout outlasts a server's slowest build. Otherwise every AM would turn to
// the RM and the store just when those are slow.
const remoteTimeout = maxRest + buildTimeout + 5*time.Second

// Remote fetches an AM's snapshots from a server, and builds its own when no
// server answers.
type Remote struct {
	Client *http.Client
	// Servers returns the URLs to try.
	Servers func() []string
	// Authorization is the AM's header for the service.
	Authorization string
	Fallback      Source
}

// Snapshot returns the first server's snapshot, or else the fallback's.
func (r *Remote) Snapshot(ctx context.Context) (*Snapshot, error) {
	for _, server := range r.Servers() {
		if snapshot, err := r.fetch(ctx, server); err == nil {
			return snapshot, nil
		}
	}
	return r.Fallback.Snapshot(ctx)
}

func (r *Remote) fetch(ctx context.Context, server string) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(server, "/")+protocol.CapacityPath, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", r.Authorization)
	response, err := r.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", server, response.Status)
	}
	snapshot := &Snapshot{}
	return snapshot, json.NewDecoder(response.Body).Decode(snapshot)
}
