package api

import (
	"fmt"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

func (a *API) getRoot(c *call) error {
	c.sendBytes(textType, fmt.Appendf(nil, "Active at %s: %s", a.config.Status.ServiceHost, a.config.Status.ServiceIP))
	return nil
}

func (a *API) getServer(c *call) (info client.ServerInfo, err error) {
	info = a.config.Info
	info.User = c.user
	info.Limits = client.Limits{
		MaxBodyBytes:       framework.MaxDocumentBytes,
		MaxUploadBytes:     a.config.Limits.MaxUploadBytes,
		MaxTotalTaskNumber: a.config.Limits.MaxTotalTasks,
	}
	if info.Embedded != nil {
		a.describeAccounts(c, &info)
	}
	if a.config.ZooKeeperAccess != nil {
		info.ZooKeeperAccess = a.config.ZooKeeperAccess()
	}
	info.Admin, err = a.isAdmin(c)
	info.Leader = a.config.Service.Leading()
	return info, err
}
