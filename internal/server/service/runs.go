package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/zkstore"
)

// endedRunBytes bounds the request and record of a run that keeps its tasks and history in
// the store. With ZooKeeper's own needs, 100,000 such runs take less than 500 MB of its heap.
const endedRunBytes = 4200

// needsPacking leaves out earlier runs, which CloseRun packs.
func needsPacking(snapshot *zkstore.Snapshot) bool {
	record := snapshot.Record
	return record != nil && record.Packed == nil && record.Status.FrameworkState == framework.FrameworkCompleted &&
		!zkstore.IsEarlierRun(snapshot.Name) && atRest(snapshot)
}

func (c *controller) queuePacking(ctx context.Context, steps *queue, unpacked []*entry) error {
	if len(unpacked) == 0 {
		return nil
	}
	if may, err := c.config.Store.AllServersUpgraded(ctx); !may {
		return err
	}
	for _, e := range unpacked {
		steps.add(e.name)
	}
	return nil
}

// packIfDue is part of a step, so that it never runs beside a new attempt's start. It goes by
// the record as the step found it, so the step that ends a job leaves it to one that tidy asks for.
func (c *controller) packIfDue(ctx context.Context, m *machine) error {
	snapshot := m.snapshot
	if !needsPacking(&snapshot) {
		return nil
	}
	if may, err := c.config.Store.AllServersUpgraded(ctx); !may {
		return err
	}
	request, _ := json.Marshal(snapshot.Record.Request) // It was decoded from JSON.
	err := c.leader.Pack(ctx, snapshot, c.inlineBytes(ctx, len(request)))
	if errors.Is(err, zkstore.ErrConflict) {
		return nil // This step has saved the record, and tidy will ask for another.
	}
	return err
}

// inlineBytes is how large a packed record may be, beside a request node of the given size.
// Details go to the blob folder only while every server can read them there, unless they
// are too large for one node.
func (c *controller) inlineBytes(ctx context.Context, requestBytes int) int {
	servers, err := c.config.Store.Servers(ctx)
	if err != nil || c.config.Blobs == nil {
		return zkstore.MaxInlineBytes
	}
	for _, url := range servers {
		if url == c.listedURL() {
			continue
		}
		card, err := c.config.Blobs.Open(hashOf(callingCard(url)))
		if err != nil {
			return zkstore.MaxInlineBytes
		}
		_ = card.Close()
	}
	return endedRunBytes - requestBytes
}

// callingCard is a blob by which a server shows the others that it shares their folder.
func callingCard(url string) []byte { return []byte("heddle server " + url) }

func (s *Service) leaveCallingCard(context.Context) {
	if s.config.Blobs != nil {
		// Without the card the leader only keeps more in the store.
		_, _ = blobShelf{s.config.Blobs}.Put(callingCard(s.listedURL()))
	}
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// blobShelf makes the blob folder the store's shelf. The Index knows which of these blobs
// are in use, so they are collected as uploads are.
type blobShelf struct{ blobs Blobs }

func (b blobShelf) Put(data []byte) (string, error) {
	info, err := b.blobs.Put(hashOf(data), bytes.NewReader(data), int64(len(data)))
	return info.SHA256, err
}

func (b blobShelf) Get(key string) ([]byte, error) {
	file, err := b.blobs.Open(key)
	if errors.Is(err, blob.ErrNotFound) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
