package zkstore

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
)

// Shelf holds, outside the store, the details of ended runs that are too large for it.
type Shelf interface {
	// Put returns the key of the data once that would survive a crash.
	Put(data []byte) (key string, err error)
	// Get returns fs.ErrNotExist for a key that it does not have.
	Get(key string) ([]byte, error)
}

// ErrDetailsLost means that a run's tasks and history went to a Shelf that this Store does
// not have. It also matches ErrNotFound.
var ErrDetailsLost = fmt.Errorf("the run's tasks and history are not in this server's blob folder: %w", ErrNotFound)

// cachedShelfItems is how many runs' details stay decoded. Reading a job's logs asks for
// its details once for each task.
const cachedShelfItems = 4

type cachedShelf struct {
	mu sync.Mutex
	Shelf
	// recent has the newest first.
	recent []shelfItem
}

type shelfItem struct {
	key     string
	details details
}

// SetShelf must be called before the Store is used concurrently.
func (s *Store) SetShelf(shelf Shelf) { s.shelf.Shelf = shelf }

func (s *Store) shelve(all details) (string, error) {
	if s.shelf.Shelf == nil {
		return "", errors.New("there is no blob folder for its tasks and history")
	}
	plain, err := json.Marshal(all)
	if err != nil {
		return "", err
	}
	return s.shelf.Put(compressWell(plain))
}

func (s *Store) unshelve(key string) (details, error) {
	shelf := &s.shelf
	shelf.mu.Lock()
	defer shelf.mu.Unlock()
	if at := slices.IndexFunc(shelf.recent, func(item shelfItem) bool { return item.key == key }); at >= 0 {
		return shelf.recent[at].details, nil
	}
	if shelf.Shelf == nil {
		return details{}, ErrDetailsLost
	}
	data, err := shelf.Get(key)
	if errors.Is(err, fs.ErrNotExist) {
		return details{}, ErrDetailsLost
	} else if err != nil {
		return details{}, fmt.Errorf("read a run's tasks and history: %w", err)
	}
	var all details
	expander, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(expander).Decode(&all)
	}
	if err != nil {
		return details{}, fmt.Errorf("%w: blob %s is damaged: %w", ErrDetailsLost, key, err)
	}
	shelf.recent = slices.Insert(shelf.recent[:min(len(shelf.recent), cachedShelfItems-1)], 0, shelfItem{key, all})
	return all, nil
}
