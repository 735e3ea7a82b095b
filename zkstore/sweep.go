package zkstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"
)

const (
	// sweepBatch is how many nodes are corrected behind one check of the fence.
	sweepBatch = 512
	// maxForeign is how many of the nodes that a sweep may not change are named.
	maxForeign = 5
)

type nodeACL struct {
	acl  []zk.ACL
	stat *zk.Stat
}

func (n nodeACL) names(id string) bool {
	return slices.ContainsFunc(n.acl, func(entry zk.ACL) bool { return entry.ID == id })
}

func (z *zooKeeper) getACL(ctx context.Context, path string) (nodeACL, error) {
	return call(ctx, z, func(s *session) (node nodeACL, err error) {
		node.acl, node.stat, err = s.conn.GetACL(z.absolute(path))
		return node, err
	})
}

func (z *zooKeeper) setACL(ctx context.Context, path string, acl []zk.ACL, version int32) (*zk.Stat, error) {
	return call(ctx, z, func(s *session) (*zk.Stat, error) { return s.conn.SetACL(z.absolute(path), acl, version) })
}

// sweep gives existing nodes the ACLs that the rules ask for. It writes no data, so it wakes no
// watcher and conflicts with no writer. It corrects a node before it lists the node's children,
// so nobody whom it shuts out can add one behind its back.
type sweep struct {
	leader *Leader
	z      *zooKeeper
	rules  *rules

	mu      sync.Mutex
	foreign []string
	// others are some children of the root that are not the store's.
	others []string
}

func (l *Leader) newSweep(z *zooKeeper, rules *rules) *sweep {
	return &sweep{leader: l, z: z, rules: rules}
}

// run starts with what AMs that are starting need, since a whole root may take minutes.
func (w *sweep) run(ctx context.Context, scope sweepScope) error {
	if _, err := w.nodes(ctx, []string{"/", keyringPath, policyPath, requestsPath}); err != nil {
		return err
	}
	paths := []string{ledgerPath, serversPath, leaderPath}
	for _, name := range scope.Jobs {
		paths = append(paths, requestPath(name), recordPath(name))
	}
	if err := w.trees(ctx, paths); err != nil || !scope.All {
		return err
	}
	if err := w.trees(ctx, ownPaths); err != nil {
		return err
	}
	return w.findOthers(ctx)
}

func (w *sweep) findOthers(ctx context.Context) error {
	names, _, err := w.z.Children(ctx, "/", nil)
	slices.Sort(names)
	for _, name := range names {
		if len(w.others) < maxForeign && !slices.Contains(ownPaths, "/"+name) {
			w.others = append(w.others, "/"+name)
		}
	}
	return w.tolerate("/", err)
}

func (w *sweep) trees(ctx context.Context, paths []string) error {
	for batch := range slices.Chunk(paths, sweepBatch) {
		parents, err := w.nodes(ctx, batch)
		if err != nil {
			return err
		}
		children := make([][]string, len(parents))
		err = pipeline(ctx, len(parents), func(ctx context.Context, i int) error {
			names, _, err := w.z.Children(ctx, parents[i], nil)
			for _, name := range names {
				children[i] = append(children[i], parents[i]+"/"+name)
			}
			return w.tolerate(parents[i], err)
		})
		if err == nil {
			err = w.trees(ctx, slices.Concat(children...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nodes corrects some nodes, and returns those that have children.
func (w *sweep) nodes(ctx context.Context, paths []string) (parents []string, err error) {
	found, wanted := make([]nodeACL, len(paths)), make([][]zk.ACL, len(paths))
	err = pipeline(ctx, len(paths), func(ctx context.Context, i int) error {
		node, err := w.z.getACL(ctx, paths[i])
		if err != nil {
			return w.tolerate(paths[i], err)
		}
		// The owner is read second. If it is of a later life, the node has gone, and the write shows that.
		uid, err := w.owner(ctx, paths[i], node)
		found[i] = node
		if acl := w.rules.acl(paths[i], uid); !slices.Equal(acl, node.acl) {
			wanted[i] = acl
		}
		return err
	})
	if err == nil && slices.ContainsFunc(wanted, func(acl []zk.ACL) bool { return acl != nil }) {
		// An ACL's write cannot be fenced. But if a later sweep gets to a node after this check,
		// that changes the version which was read before it.
		err = w.confirm(ctx)
	}
	if err != nil {
		return nil, err
	}
	err = pipeline(ctx, len(paths), func(ctx context.Context, i int) error {
		if wanted[i] == nil {
			return nil
		}
		stat, err := w.z.setACL(ctx, paths[i], wanted[i], found[i].stat.Aversion)
		if errors.Is(err, ErrConflict) || err == nil && stat.Czxid != found[i].stat.Czxid {
			found[i].stat = nil
			return w.again(ctx, paths[i])
		}
		found[i].stat = stat
		return w.tolerate(paths[i], err)
	})
	for i, node := range found {
		if node.stat != nil && node.stat.NumChildren > 0 {
			parents = append(parents, paths[i])
		}
	}
	return parents, err
}

// again corrects a node that changed while it was being corrected.
func (w *sweep) again(ctx context.Context, path string) error {
	if path != "/" {
		return w.trees(ctx, []string{path})
	}
	_, err := w.nodes(ctx, []string{path}) // Not all its children are the store's.
	return err
}

func (w *sweep) confirm(ctx context.Context) error {
	return w.leader.store.commit(ctx, w.leader.fence, []Op{checkOp(keyringPath, w.rules.version)}, nil)
}

// owner returns the uid of the life that a node belongs to, if to any.
func (w *sweep) owner(ctx context.Context, path string, node nodeACL) (string, error) {
	if _, own := masterRights(path); own == 0 || w.rules.Open {
		return "", nil
	}
	parts := strings.Split(path, "/")
	top, job := "/"+parts[1], strings.Join(parts[:3], "/")
	if top == requestsPath && path == job {
		return uidOf(statOf(node.stat)), nil
	}
	data, stat, err := w.z.Get(ctx, job, nil)
	if err != nil {
		return "", w.tolerate(job, err)
	}
	if top == requestsPath {
		return uidOf(stat), nil
	}
	var record struct {
		UID string `json:"uid"`
	}
	err = decode(job, data, &record)
	return record.UID, ignoreUnreadable(err)
}

// tolerate lets the sweep go on past a node that has gone, or that someone else has locked.
func (w *sweep) tolerate(path string, err error) error {
	if !errors.Is(err, errRefused) && !errors.Is(err, zk.ErrInvalidPath) && (err == nil || validatePath(path) == nil) {
		return ignoreNotFound(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.foreign) < maxForeign && !slices.Contains(w.foreign, path) {
		w.foreign = append(w.foreign, path)
	}
	return nil
}
