package yarn

import (
	"context"
	"net/http"
	"net/url"
)

// NewRESTMaster returns the Master of an application on the embedded
// ResourceManager. The Config's Secret is the attempt's token. Nothing is
// contacted before Register.
func NewRESTMaster(config Config, applicationID string) (Master, error) {
	id, err := ParseApplicationID(applicationID)
	if err != nil {
		return nil, err
	}
	client, err := NewClient(config)
	if err != nil {
		return nil, err
	}
	return newSession(&restTransport{client: client, path: clusterPath + appPath(applicationID) + "/master"}, id, nil), nil
}

// restTransport relies on the embedded RM to make every call safe to repeat.
type restTransport struct {
	client *Client
	path   string
}

func (t *restTransport) post(ctx context.Context, path string, body, reply any) error {
	return t.client.callRM(ctx, call{method: http.MethodPost, path: t.path + path, body: body, reply: reply})
}

func (t *restTransport) register(ctx context.Context, request RegisterRequest) (registration Registration, err error) {
	err = t.post(ctx, "/register", request, &registration)
	return registration, err
}

func (t *restTransport) allocate(ctx context.Context, responseID int32, changes batch) (int32, AllocateResponse, error) {
	body := struct {
		ResponseID int32           `json:"responseId"`
		Request    AllocateRequest `json:"request"`
	}{responseID, AllocateRequest{
		Asks: changes.asks, Cancel: convert(changes.cancels, func(ask Ask) int64 { return ask.ID }),
		Release: changes.releases, Progress: changes.progress,
	}}
	var reply struct {
		ResponseID int32            `json:"responseId"`
		Response   AllocateResponse `json:"allocation"`
	}
	err := t.post(ctx, "/allocate", body, &reply)
	return reply.ResponseID, reply.Response, err
}

func (t *restTransport) finish(ctx context.Context, status FinalStatus, diagnostics string) (bool, error) {
	err := t.post(ctx, "/finish", map[string]string{"status": string(status), "diagnostics": diagnostics}, nil)
	return err == nil, err
}

func (t *restTransport) start(ctx context.Context, container Container, launch LaunchContext) error {
	return t.post(ctx, "/containers/"+url.PathEscape(container.ID)+"/start", launch, nil)
}

func (t *restTransport) forget(string) {}

func (t *restTransport) Close() error { return t.client.Close() }
