package storetest

import (
	"errors"
	"io"
	"log"
	"time"

	"github.com/go-zookeeper/zk"
)

// DialPlain returns a client of ZooKeeper that knows nothing of Heddle.
func DialPlain(hosts ...string) (*zk.Conn, error) {
	conn, _, err := zk.Connect(hosts, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	return conn, err
}

// RemoveTree deletes a node and all below it. A missing node is no error.
func RemoveTree(conn *zk.Conn, path string) error {
	children, _, err := conn.Children(path)
	for _, child := range children {
		err = errors.Join(err, RemoveTree(conn, path+"/"+child))
	}
	if err == nil {
		err = conn.Delete(path, -1)
	}
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
