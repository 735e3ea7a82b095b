package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"
	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/rootsecret"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
)

// markVariable is inherited by all that a test starts on this machine. It does
// not begin with HEDDLE_, which the embedded nodes withhold from containers.
const markVariable = "HARNESS_MARK"

// ZooKeeperSecret is the zookeeper-secret to configure. A root with any other, unless that is in
// a data folder, cannot be erased after a test.
const ZooKeeperSecret = "the-secret-of-the-harness"

// footprint says where a test may have left something.
type footprint struct {
	// Mark is the value of markVariable, and the name of the root in ZooKeeper.
	Mark string
	Dir  string
	// These are set only for a cluster that outlives the test.
	ZooKeeper, ResourceManagers []string
	NameNode                    string
	Production                  bool
	// Applications are those known to have run on Hadoop, whose containers bear no mark.
	Applications []string
	// RigDir holds their logs.
	RigDir string
}

func (f *footprint) root() string { return "/" + f.Mark }

func (f *footprint) addApplication(id string) {
	if id != "" && !slices.Contains(f.Applications, id) {
		f.Applications = append(f.Applications, id)
	}
}

// processes lists the test's live processes.
func (f *footprint) processes() []process {
	all := processes()
	for _, p := range all {
		var master protocol.MasterConfig
		if protocol.Decode(p.variable(protocol.BootVariable), &master) == nil && master.ZooKeeperRoot == f.root() {
			f.addApplication(p.application())
		}
	}
	return slices.DeleteFunc(all, func(p process) bool {
		// Two embedded clusters that start in one millisecond issue the same ids, so a mark decides.
		if mark := p.variable(markVariable); mark != "" {
			return mark != f.Mark
		}
		return !slices.Contains(f.Applications, p.application())
	})
}

// erase removes whatever is there.
func (f *footprint) erase() error {
	f.processes() // Only a live AM tells which applications are ours.
	return errors.Join(f.killApplications(), f.killProcesses(), f.eraseZNodes(), f.eraseHDFS(), os.RemoveAll(f.Dir))
}

func (f *footprint) killApplications() error {
	if len(f.ResourceManagers) == 0 {
		return nil
	}
	rm, err := yarn.NewClient(yarn.Config{URLs: f.ResourceManagers})
	if err != nil {
		return err
	}
	defer rm.Close()
	ctx, cancel := context.WithTimeout(context.Background(), must.Patience)
	defer cancel()
	for _, id := range f.Applications {
		if app, lookupErr := rm.Application(ctx, id); lookupErr == nil && !app.State.Ended() {
			err = errors.Join(err, rm.As(app.User).Kill(ctx, id, "Its test has ended."))
		}
	}
	return err
}

func (f *footprint) killProcesses() error {
	var left []process
	if !must.Await(func() bool {
		left = f.processes()
		for _, p := range left {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // It may have gone by itself.
		}
		return len(left) == 0
	}) {
		return fmt.Errorf("these processes cannot be killed: %q", left)
	}
	return nil
}

func (f *footprint) eraseZNodes() error {
	if len(f.ZooKeeper) == 0 {
		return nil
	}
	conn, err := storetest.DialPlain(f.ZooKeeper...)
	if err != nil {
		return err
	}
	defer conn.Close()
	return errors.Join(f.logIn(conn), storetest.RemoveTree(conn, f.root()))
}

// logIn gives a connection every secret that the test's servers may have closed their root with.
func (f *footprint) logIn(conn *zk.Conn) error {
	files, err := filepath.Glob(filepath.Join(f.Dir, "*", rootsecret.FileName+"*"))
	secrets := []string{ZooKeeperSecret}
	for _, file := range files {
		secrets = append(secrets, strings.TrimSpace(readText(file)))
	}
	for _, secret := range secrets {
		err = errors.Join(err, conn.AddAuth("digest", []byte("heddle:"+secret)))
	}
	return err
}

func (f *footprint) eraseHDFS() error {
	if f.NameNode == "" {
		return nil
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	superuser, root := me.Username, f.root()
	if f.Production {
		superuser, root = rig.Superuser, rig.DataFolder+root
	}
	client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{f.NameNode}, User: superuser})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.RemoveAll(root)
}
