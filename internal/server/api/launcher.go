package api

import (
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/selection"
)

func (a *API) getLauncherStatus(*call) (framework.LauncherStatus, error) { return a.config.Status, nil }

func (a *API) getLauncherRequest(c *call) (framework.LauncherRequest, error) {
	return a.store.LauncherRequest(c.ctx)
}

func (a *API) getClusterConfiguration(c *call) (framework.ClusterConfiguration, error) {
	launcher, err := a.store.LauncherRequest(c.ctx)
	return launcher.ClusterConfiguration, err
}

func (a *API) getACLConfiguration(c *call) (framework.ACLConfiguration, error) {
	launcher, err := a.store.LauncherRequest(c.ctx)
	return launcher.ACLConfiguration, err
}

func (a *API) putClusterConfiguration(c *call, configuration framework.ClusterConfiguration) error {
	if err := checkTopologies(configuration); err != nil {
		return err
	}
	err := a.store.UpdateLauncherRequest(c.ctx, func(launcher *framework.LauncherRequest) {
		launcher.ClusterConfiguration = configuration
	})
	if err == nil {
		a.wakePendingJobs(c)
	}
	return err
}

// checkTopologies completes the document's validation. Package framework cannot do it,
// since the parser is in selection, which imports framework.
func checkTopologies(configuration framework.ClusterConfiguration) error {
	for _, host := range slices.Sorted(maps.Keys(configuration.Nodes)) {
		if node := configuration.Nodes[host]; node != nil && node.GPUTopology != "" {
			if _, err := selection.ParseTopology(node.GPUTopology); err != nil {
				return badRequest.errorf("nodes.%s.gpuTopology: %v", host, err)
			}
		}
	}
	return nil
}

func (a *API) putACLConfiguration(c *call, configuration framework.ACLConfiguration) error {
	if !a.config.ACL.Enable {
		c.warn("ACLs are off on this server, so namespaces have no effect, and admins matter only among personal tokens")
	}
	return a.store.UpdateLauncherRequest(c.ctx, func(launcher *framework.LauncherRequest) {
		launcher.ACLConfiguration = configuration
	})
}

func (a *API) putDataDeployment(c *call, request framework.DataDeploymentRequest) error {
	return a.store.UpdateLauncherRequest(c.ctx, func(launcher *framework.LauncherRequest) {
		if request.Type == "LAUNCHING" {
			launcher.LaunchingDataDeploymentVersion = &request.Version
		} else {
			launcher.LaunchedDataDeploymentVersion = &request.Version
		}
	})
}
