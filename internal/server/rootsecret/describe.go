package rootsecret

import (
	"fmt"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/zkstore"
)

// maxNamed is how many jobs or servers a sentence names.
const maxNamed = 10

const (
	openToAll = " is open to all: whoever reaches ZooKeeper can read every job, and start one as any user"
	waitOnly  = "Wait: the leading server is at work on it."
)

// KeptOpen describes a root that --zookeeper-open keeps open.
func KeptOpen(root string) client.ZooKeeperAccess {
	return client.ZooKeeperAccess{
		State: string(zkstore.AccessOpen), Summary: root + openToAll,
		Remedy: "Start every server without --zookeeper-open, or let only the cluster's machines reach ZooKeeper.",
	}
}

// Unenforced describes a root whose ensemble ignores ACLs.
func Unenforced(root string) client.ZooKeeperAccess {
	return client.ZooKeeperAccess{
		State: string(zkstore.AccessOpen), Summary: root + openToAll + ", since the ensemble ignores ACLs",
		Remedy: "Take skipACL out of ZooKeeper's settings, and then run 'heddle zookeeper change-secret'.",
	}
}

// Describe puts the state of a root that exists into words.
func Describe(root string, report zkstore.AccessReport) client.ZooKeeperAccess {
	access := client.ZooKeeperAccess{State: string(report.State), Servers: report.Servers, Jobs: report.Jobs, Remedy: waitOnly}
	switch report.State {
	case zkstore.AccessOpen:
		access.Summary = root + openToAll + clause("; it stays so while these servers are up: ", report.Servers) +
			clause("; part of it stays open until these jobs end: ", report.Jobs)
		if len(report.Servers) > 0 || !report.HasSecret {
			access.Remedy = "It closes by itself once every server is of this release, and none has --zookeeper-open."
		}
	case zkstore.AccessClosing:
		access.Summary = root + " is being closed"
		if len(report.Jobs) > 0 {
			access.Summary += clause("; these jobs began while it was open, and hold their own records and the GPU leases open: ", report.Jobs)
			access.Remedy = "It closes by itself when they end. To close it sooner, stop and resume them."
		}
	case zkstore.AccessChanging:
		access.Summary = root + " is changing its secret" + clause("; the old one opens all of it, since these servers still use it: ", report.Servers) +
			clause("; the old one opens the GPU leases, and the records of these jobs of an earlier release: ", report.Jobs)
		if len(report.Servers) > 0 {
			access.Remedy = "Put the new secret in each one's secret file, or restart it with the new zookeeper-secret."
		} else if len(report.Jobs) > 0 {
			access.Remedy = "That ends by itself when they end. To end it sooner, stop and resume them."
		}
	default:
		access.Summary = root + " is closed to clients that give no password"
		access.Remedy = ""
		if len(report.Foreign) > 0 {
			access.Summary += clause(", but another client has locked Heddle out of these nodes below it: ", report.Foreign)
			access.Remedy = "Delete them as ZooKeeper's superuser, and then run 'heddle zookeeper change-secret'."
		}
		access.Summary += clause("; these nodes below it are not this installation's, and have kept their ACLs: ", report.Others)
	}
	return access
}

func clause(lead string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	if len(names) > maxNamed {
		return fmt.Sprintf("%s%s and %d more", lead, strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return lead + strings.Join(names, ", ")
}
