package executor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/executor/cache"
)

// A user's environments on a node may take a tenth of the disk, up to maxCacheBytes.
const (
	maxCacheBytes = 50 << 30
	diskShares    = 10
	maxCacheAge   = 7 * 24 * time.Hour

	cacheName = cache.OriginalsDir
)

// stores are where a container finds the environments that it shares.
type stores struct {
	// cache has each as it was unpacked. No task is given a path into it.
	cache cache.Store
	// copies has one for each application, on the container's own disk.
	copies cache.Store
}

// findStores goes by the place of the container's folder:
//
//	DISK/usercache/USER/appcache/APPLICATION/CONTAINER   on Hadoop
//	NODE/work/CONTAINER                                  on the embedded cluster
//
// Where it cannot write the widest folder, as under Docker, it takes a narrower one.
func (c *container) findStores(user string) stores {
	parent := filepath.Dir(c.dir)
	var caches, copies []string
	switch {
	case isApplicationDir(parent):
		caches = append(userCaches(parent), filepath.Join(parent, cacheName))
		copies = []string{filepath.Join(parent, cache.CopiesDir)}
	case filepath.Base(parent) == "work" && filepath.Base(c.dir) == c.id:
		caches = []string{filepath.Join(parent, "..", cacheName)}
		copies = []string{filepath.Join(parent, "..", cache.CopiesDir)}
	}
	// Several Heddle users may run under one account, so each has a subfolder.
	dir := filepath.Join(firstUsable(caches, c.private(cacheName)), cache.Key(user))
	return stores{
		cache:  cache.Store{Dir: dir, MaxBytes: cacheBytes(filepath.Dir(dir)), MaxAge: maxCacheAge},
		copies: cache.Store{Dir: firstUsable(copies, c.private(cache.CopiesDir))},
	}
}

func isApplicationDir(dir string) bool {
	return filepath.Base(filepath.Dir(dir)) == "appcache" && filepath.Base(filepath.Join(dir, "../../..")) == "usercache"
}

// userCaches lists the user's folder on each disk, in an order on which all the
// node's containers agree. One that is in use already comes first.
func userCaches(applicationDir string) []string {
	var used, unused []string
	for _, dir := range slices.Sorted(slices.Values(append(strings.Split(os.Getenv("LOCAL_DIRS"), ","), applicationDir))) {
		if !isApplicationDir(dir) {
			continue
		}
		folder := filepath.Join(dir, "../..", cacheName)
		if _, err := os.Stat(folder); err == nil {
			used = append(used, folder)
		} else {
			unused = append(unused, folder)
		}
	}
	return append(used, unused...)
}

func firstUsable(dirs []string, last string) string {
	for _, dir := range dirs {
		if os.MkdirAll(dir, 0o700) == nil && unix.Access(dir, unix.W_OK) == nil {
			return dir
		}
	}
	return last
}

func cacheBytes(dir string) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return maxCacheBytes
	}
	return int64(min(maxCacheBytes, disk.Blocks*uint64(disk.Bsize)/diskShares))
}
