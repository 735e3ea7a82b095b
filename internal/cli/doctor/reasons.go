package doctor

// checkVisibility finds the setting that hides from the server who else uses the cluster.
func (c *checker) checkVisibility(s site) {
	const key = "yarn.webapp.filter-entity-list-by-user"
	if s.flag(key, false) && s.flag("yarn.acl.enable", false) {
		c.note("visibility", "YARN lists only the applications that their reader may see, so 'heddle why' may not name all that are in a job's way").
			fix("Add the server's user to yarn.admin.acl, or set %s=false.", key)
	}
}
