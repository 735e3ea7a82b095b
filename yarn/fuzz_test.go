package yarn

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/rpc"
)

func FuzzIDs(f *testing.F) {
	f.Add("container_e03_1700000000000_0007_01_000002")
	f.Add("container_1_1_1_1099511627775")
	f.Fuzz(func(t *testing.T, text string) {
		id, err := ParseContainerID(text)
		if err != nil {
			return
		}
		again, _ := ParseContainerID(decodeContainerID(rpc.Decode(encodeContainerID(id))))
		attempt, _ := ParseAttemptID(id.Attempt.String())
		application, _ := ParseApplicationID(id.Attempt.Application.String())
		if again != id || attempt != id.Attempt || application != id.Attempt.Application {
			t.Errorf("%v came back as %v, %v and %v", id, again, attempt, application)
		}
	})
}

func FuzzIPCReplies(f *testing.F) {
	container := message{}.Bytes(1, encodeContainerID(ContainerID{Sequence: 2})).Bytes(2, message{}.Text(1, "host").Int(2, 1)).Text(6, "token").Int(8, 7)
	f.Add([]byte(message{}.Int(2, 1).Bytes(3, container).Bytes(4, container).Bytes(9, container)))
	f.Fuzz(func(t *testing.T, data []byte) {
		reply := rpc.Decode(data)
		decodeRegistration(reply)
		_ = startFailures.first(reply)
		_, response, tokens := decodeAllocateResponse(reply)
		for _, granted := range response.Granted {
			if _, kept := tokens.containers[granted.ID]; !kept || granted.AskID < 0 {
				t.Errorf("%+v has no token, or a negative ask", granted)
			}
		}
	})
}

type always []byte

func (body always) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// No reply may panic a call, or be mistaken for the RM's word that a thing does not exist.
func FuzzRESTReplies(f *testing.F) {
	f.Add([]byte(`{"nodes":{"node":[{"id":"a","totalResource":{"memory":"1e99","resourceInformations":{"resourceInformation":{"name":"yarn.io/gpu","value":1}}}}]}}`))
	f.Add([]byte(`{"scheduler":{"schedulerInfo":{"type":"fairScheduler","rootQueue":{"queueName":"root","childQueues":{"queue":[{}]}}}}}`))
	f.Add([]byte(`{"scheduler":{"schedulerInfo":{"type":"capacityScheduler","capacity":"NaN","queues":{"queue":{"queueName":"a"}}}}}`))
	f.Add([]byte(`{"apps":{"app":{"id":"a","applicationTags":"a,b"}},"appAttempts":null,"container":{"containerId":""}}`))
	f.Add([]byte("LogLength:3\nLogContents:\nabc\nEnd of LogType:stdout"))
	f.Fuzz(func(t *testing.T, body []byte) {
		c, _ := NewClient(Config{URLs: []string{"localhost"}, User: "a", Transport: always(body)})
		ctx, errorOf := t.Context(), func(_ any, err error) error { return err }
		if err := errors.Join(
			errorOf(c.Nodes(ctx)), errorOf(c.Scheduler(ctx)), errorOf(c.Applications(ctx, ApplicationFilter{})),
			errorOf(c.Attempts(ctx, "application_1_0001")),
			errorOf(c.GPUDevices(ctx, "localhost")), errorOf(c.LogFiles(ctx, "localhost", "c")),
		); errors.Is(err, ErrNotFound) {
			t.Error(err)
		}
		chunk, err := c.ReadLog(ctx, LogRange{Node: "localhost", Offset: 1, Limit: 100})
		if err == nil && (len(chunk.Data) > 100 || !bytes.Contains(body, chunk.Data)) {
			t.Errorf("read %q", chunk.Data)
		}
	})
}
