package zkstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	bolt "go.etcd.io/bbolt"
)

var (
	nodesBucket        = []byte("heddle-nodes")
	checksumTable      = crc32.MakeTable(crc32.Castagnoli)
	errEphemeralParent = errors.New("an ephemeral node cannot have children")
)

// fileNode is a node as the file holds it. Its key is the parent's path, a zero
// byte and its name, which keeps siblings adjacent. Its value is a checksum of
// the key and the rest, then a fixed header, then the data.
type fileNode struct {
	stat      Stat
	children  uint32
	ephemeral bool
	data      []byte
}

const fileNodeHeaderBytes = 4 + 8 + 8 + 4 + 4 + 4 + 1

func nodeKey(path string) []byte {
	parent, name := splitPath(path)
	return []byte(parent + "\x00" + name)
}

func keyPath(key []byte) string {
	parent, name, _ := strings.Cut(string(key), "\x00")
	return strings.TrimSuffix(parent, "/") + "/" + name
}

func checksum(key, rest []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, checksumTable), checksumTable, rest)
}

func (n *fileNode) encode(key []byte) []byte {
	value := make([]byte, fileNodeHeaderBytes, fileNodeHeaderBytes+len(n.data))
	binary.BigEndian.PutUint64(value[4:], uint64(n.stat.Created))
	binary.BigEndian.PutUint64(value[12:], uint64(n.stat.Modified))
	binary.BigEndian.PutUint32(value[20:], uint32(n.stat.Version))
	binary.BigEndian.PutUint32(value[24:], uint32(n.stat.ChildChanges))
	binary.BigEndian.PutUint32(value[28:], n.children)
	if n.ephemeral {
		value[32] = 1
	}
	value = append(value, n.data...)
	binary.BigEndian.PutUint32(value, checksum(key, value[4:]))
	return value
}

func decodeFileNode(key, value []byte) (*fileNode, error) {
	if len(value) < fileNodeHeaderBytes || binary.BigEndian.Uint32(value) != checksum(key, value[4:]) {
		return nil, fmt.Errorf("%w: the record %.300q fails its checksum", ErrDamaged, keyPath(key))
	}
	return &fileNode{
		stat: Stat{
			Created:      int64(binary.BigEndian.Uint64(value[4:])),
			Modified:     int64(binary.BigEndian.Uint64(value[12:])),
			Version:      int32(binary.BigEndian.Uint32(value[20:])),
			ChildChanges: int32(binary.BigEndian.Uint32(value[24:])),
		},
		children:  binary.BigEndian.Uint32(value[28:]),
		ephemeral: value[32] == 1,
		data:      value[fileNodeHeaderBytes:],
	}, nil
}

// createTree gives a new file its root.
func createTree(tx *bolt.Tx) error {
	bucket, err := tx.CreateBucket(nodesBucket)
	if err != nil {
		return err
	}
	key, root := nodeKey("/"), fileNode{stat: Stat{Created: 1, Modified: 1}}
	return errors.Join(bucket.SetSequence(1), bucket.Put(key, root.encode(key)))
}

// verifyTree checks every node, and that none is missing. It returns the
// deletion of the ephemeral nodes, whose session ended with the last process.
func verifyTree(tx *bolt.Tx) (ephemeral []Op, err error) {
	bucket := tx.Bucket(nodesBucket)
	if bucket == nil {
		return nil, fmt.Errorf("%w: it is a bbolt file, but not Heddle's", ErrDamaged)
	}
	found, expected := 0, 1
	var previous []byte
	err = bucket.ForEach(func(key, value []byte) error {
		node, err := decodeFileNode(key, value)
		if err != nil {
			return err
		}
		if bytes.Compare(previous, key) >= 0 {
			return fmt.Errorf("%w: the record %q is out of order", ErrDamaged, keyPath(key))
		}
		previous = key
		found++
		expected += int(node.children)
		if node.ephemeral {
			ephemeral = append(ephemeral, deleteOp(keyPath(key), AnyVersion))
		}
		return nil
	})
	if err == nil && found != expected {
		err = fmt.Errorf("%w: it holds %d records of %d", ErrDamaged, found, expected)
	}
	return ephemeral, err
}

// verifyPages finds the damage that only a write would meet, such as a page in
// use that is listed as free. It follows verifyTree, since bbolt's own check runs
// where a memory fault cannot be caught, and trusts the lengths of pages.
func verifyPages(tx *bolt.Tx) error {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if page.OverflowCount < 0 || page.OverflowCount >= pages-id {
			return fmt.Errorf("%w: page %d runs past the end", ErrDamaged, id)
		}
		id += page.OverflowCount
	}
	var first error
	for fault := range tx.Check() {
		if first == nil {
			first = fmt.Errorf("%w: %w", ErrDamaged, fault)
		}
	}
	return first
}

// tree applies ZooKeeper's rules within one bbolt transaction.
type tree struct {
	bucket *bolt.Bucket
	// staged holds the effect of the write being applied, so that a refused write
	// leaves nothing in the transaction that it shares. Nil means deleted.
	staged  map[string]*fileNode
	changed bool
}

func newTree(tx *bolt.Tx) *tree { return &tree{bucket: tx.Bucket(nodesBucket)} }

func (t *tree) load(path string) (*fileNode, error) {
	if node, isStaged := t.staged[path]; isStaged {
		if node == nil {
			return nil, ErrNotFound
		}
		return node, nil
	}
	key := nodeKey(path)
	value := t.bucket.Get(key)
	if value == nil {
		return nil, ErrNotFound
	}
	return decodeFileNode(key, value)
}

func (t *tree) children(path string) []string {
	var names []string
	prefix, cursor := []byte(path+"\x00"), t.bucket.Cursor()
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		names = append(names, string(key[len(prefix):]))
	}
	return names
}

// apply makes a write or sets its refusal. An error dooms the transaction.
func (t *tree) apply(write *fileWrite) error {
	id, err := t.bucket.NextSequence()
	if err != nil {
		return err
	}
	t.staged = map[string]*fileNode{}
	for i, op := range write.ops {
		if err := t.stage(op, int64(id)); err != nil {
			write.refusal = err
			if isRefusal(err) {
				write.refusal = &OpError{Index: i, Path: op.Path, Err: err}
			}
			return nil
		}
	}
	for path, node := range t.staged {
		t.changed = true
		key := nodeKey(path)
		if node == nil {
			err = t.bucket.Delete(key)
		} else {
			err = t.bucket.Put(key, node.encode(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) stage(op Op, id int64) error {
	node, err := t.load(op.Path)
	if op.Kind == OpCreate || op.Kind == OpCreateEphemeral {
		if err == nil {
			return ErrExists
		}
		if !errors.Is(err, ErrNotFound) {
			return err
		}
		return t.link(op.Path, &fileNode{stat: Stat{Created: id, Modified: id}, ephemeral: op.Kind == OpCreateEphemeral, data: op.Data})
	}
	switch {
	case err != nil:
		return err
	case op.Version != AnyVersion && op.Version != node.stat.Version:
		return ErrConflict
	case op.Kind == OpSet:
		node.data = op.Data
		node.stat.Modified = id
		node.stat.Version++
		t.staged[op.Path] = node
	case op.Kind == OpDelete && node.children > 0:
		return ErrNotEmpty
	case op.Kind == OpDelete:
		return t.link(op.Path, nil)
	}
	return nil
}

// link adds a node to its parent or, given nil, removes it.
func (t *tree) link(path string, node *fileNode) error {
	parentPath, _ := splitPath(path)
	parent, err := t.load(parentPath)
	if err != nil {
		return err
	}
	if parent.ephemeral {
		return errEphemeralParent
	}
	if node == nil {
		parent.children--
	} else {
		parent.children++
	}
	parent.stat.ChildChanges++
	t.staged[parentPath] = parent
	t.staged[path] = node
	return nil
}
