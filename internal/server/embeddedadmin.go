package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/heddle/heddle/yarn"
)

// Administer implements api.Embedded.
func (e *embeddedCluster) Administer(ctx context.Context, path string) (warnings []string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL()+"/ws/v1/cluster"+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+e.server.token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Warnings        []string
		RemoteException struct{ Message string }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return nil, fmt.Errorf("read the ResourceManager's answer: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, &yarn.RefusedError{Server: e.URL(), Status: response.StatusCode, Message: reply.RemoteException.Message}
	}
	return reply.Warnings, nil
}
