package protocol

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// BinaryName is the name of Heddle's binary in a container's folder. The dot
// keeps it clear of users' sources.
const BinaryName = ".heddle"

// KeeperName is the keeper's name in the process table.
const KeeperName = "heddle-keeper"

// GuardVariable is in the environment of a container's guard, and of no other process.
const GuardVariable = "HEDDLE_GUARD"

// BinaryPath is where a server or an AM serves the binary of the given hash.
func BinaryPath(sha256 string) string { return "/v1/Binaries/" + sha256 + "/heddle" }

// WebHDFSPath is where a server also serves binaries, each under its hash, as a file system would.
const WebHDFSPath = "/webhdfs/v1"

// PublicFile is a binary that YARN may keep in a node's public cache. Its name is its hash.
type PublicFile struct {
	// URL is an hdfs:// one, or a server's webhdfs:// one.
	URL            string `json:"url"`
	Size           int64  `json:"size"`
	ModifiedMillis int64  `json:"modifiedMillis"`
}

// IsOnHDFS reports whether the file can be fetched while all servers are down.
func (f PublicFile) IsOnHDFS() bool { return strings.HasPrefix(f.URL, "hdfs://") }

// InProcessTag marks an application whose AM the embedded RM runs in its own process.
const InProcessTag = "heddle-in-process"

// InProcessAttempt is what the embedded RM gives such an AM in place of a container.
type InProcessAttempt struct {
	ApplicationID string
	AttemptID     string
	Number        int
	// Env and Secrets are those of the submission.
	Env     map[string]string
	Secrets map[string][]byte
	// URL is the ResourceManager's, and Token the bearer token of this attempt's calls.
	URL   string
	Token string
}

// MasterCommand is the launch command of an AM.
func MasterCommand(sha256 string) string {
	return checked(sha256) + "exec ./" + BinaryName + " am 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"
}

// plainURL matches the server URLs that can stand in a launch command as they are.
var plainURL = lazy.Regexp(`^http://([\w.-]+|\[[\w:.]+\])(?::(\d+))?([\w./~-]*?)/*$`)

// FetchingMasterCommand is the launch command of an AM that sees to its binary itself, unless
// YARN has given it a sound one. It copies one that it finds in the node's public cache, or else
// fetches it from the first of the servers that has it. YARN localises from one URL
// only, and the AM must be able to restart when any one server is gone. The result
// is empty if there is no server to ask.
//
// If all servers are down the command waits for one, since YARN kills the tasks of an AM that
// keeps failing. A first attempt has no tasks to lose, so it fails instead, and the service
// learns that something is wrong.
func FetchingMasterCommand(sha256 string, size int64, servers []string) string {
	var tries []string
	for _, server := range servers {
		if try := fetch(sha256, size, server); try != "" {
			tries = append(tries, try)
		}
	}
	if len(tries) == 0 {
		return ""
	}
	// LOCAL_DIRS has DISK/usercache/USER/appcache/APPLICATION for each disk.
	fromCache := `{ IFS=,; for disk in \$LOCAL_DIRS ..; do for copy in \$disk/../../../../filecache/*/` + sha256 + "; do " +
		`[[ -f \$copy ]] && cat \$copy >` + BinaryName + " && " + checksum(sha256) + " && break 2; done; done; }"
	fromServers := "until " + strings.Join(tries, " || ") + `; do [[ \$CONTAINER_ID == *_01_* ]] && exit 1; sleep 1; done`
	return localizedOr(sha256, fromCache+" || "+fromServers) + "; " + MasterCommand("")
}

// localizedOr checks the binary that YARN has linked into the container's folder. If there is
// none, or the node's copy is damaged, it runs a command that puts a checked one in its place.
func localizedOr(sha256, obtain string) string {
	return "[[ -e " + BinaryName + " ]] && " + checksum(sha256) + " || { rm -f " + BinaryName + "; { " + obtain + "; } && chmod +x " + BinaryName + " || exit 1; }"
}

// ExecutorCommand is the launch command of a task's container. The files named
// stdout and stderr are left to the user's command.
func ExecutorCommand(sha256 string) string {
	return checked(sha256) + "exec ./" + BinaryName + executorArguments
}

const executorArguments = " executor 1><LOG_DIR>/executor.log 2>&1"

// SharedBinary is the path, from a container's folder, of the checked copy that the
// application's containers on that disk share, or of a link to one in the node's public
// cache. Only its user can write there, and YARN removes it with the application.
const SharedBinary = "../" + BinaryName

// FetchingExecutorCommand is the launch command of a task's container, which may get its binary
// from the node's public cache. YARN's other caches are of no use: it would start a localiser, on
// secure clusters a JVM, for each container that came during the download.
//
// The command runs the SharedBinary if that exists. Otherwise it takes the node's lock, and checks
// the public copy, copies the binary from another disk or fetches it from the AM. The result is empty
// if bash cannot fetch from the URL.
func FetchingExecutorCommand(sha256 string, size int64, master string) string {
	download := fetch(sha256, size, master)
	if download == "" {
		return ""
	}
	const (
		link = "[[ -x " + SharedBinary + " ]] && ln -f " + SharedBinary + " . 2>/dev/null"
		// LOCAL_DIRS has the application's folder on each disk. The first is the node's lock.
		listDisks = `set -f; IFS=,; set -- \$LOCAL_DIRS ..; until [[ -d \$1 ]]; do shift || exit 1; done; `
		copyOver  = `for disk; do [[ -f \$disk/` + BinaryName + ` ]] && cp \$disk/` + BinaryName + " . && break; done"
	)
	return "[[ -x " + SharedBinary + " ]] && exec " + SharedBinary + executorArguments + "; " +
		listDisks + "{ flock 9 2>/dev/null; " + link + " || { " + localizedOr(sha256, copyOver+" || "+download) + "; " +
		"ln -f " + BinaryName + ` .. 2>/dev/null; }; } 9<\$1; ` + ExecutorCommand("")
}

// fetch downloads and checks the binary with only bash and coreutils. The reply's
// headers end at a line of one character, its CR. The result is empty unless the URL is plain.
func fetch(sha256 string, size int64, server string) string {
	parts := plainURL().FindStringSubmatch(server)
	if parts == nil {
		return ""
	}
	host, port, path := parts[1], cmp.Or(parts[2], "80"), parts[3]+BinaryPath(sha256)
	return fmt.Sprintf(
		`{ printf 'GET %s HTTP/1.0\r\nHost: %s:%s\r\n\r\n' >&3 && while read -rt 120 <&3 && [[ \$REPLY != ? ]]; do :; done && `+
			`[[ \$REPLY == ? ]] && timeout 120 dd bs=1M count=%d iflag=count_bytes,fullblock status=none <&3 >%s && %s; } 3<>/dev/tcp/%s/%s`,
		path, host, port, size, BinaryName, checksum(sha256), strings.Trim(host, "[]"), port)
}

// checked refuses a binary that is not the one promised, since nodes fetch it
// over plain HTTP. A binary that is linked from the local disk has no hash.
func checked(sha256 string) string {
	if sha256 == "" {
		return ""
	}
	return checksum(sha256) + " || exit 1; "
}

// checksum tries OpenSSL first, which is several times as fast as most builds of sha256sum.
// YARN puts a command between double quotes, so it can use none itself, and must
// hide each $ from an outer shell.
func checksum(sha256 string) string {
	return `{ [[ \$(openssl dgst -sha256 -r ` + BinaryName + " 2>/dev/null) == " + sha256 + "* ]] || " +
		"echo '" + sha256 + "  " + BinaryName + "' | sha256sum -c --quiet >&2; }"
}
