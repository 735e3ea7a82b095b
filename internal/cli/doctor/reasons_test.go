package doctor

import (
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestAFilteredListOfApplicationsIsNoted(t *testing.T) {
	found := findings{}
	c := &checker{Options{}, found.add}
	settings := map[string]string{"yarn.acl.enable": "true"}
	c.checkVisibility(func(key string) string { return settings[key] })
	must.Equal(t, "findings with ACLs alone", len(found), 0)

	settings["yarn.webapp.filter-entity-list-by-user"] = "true"
	c.checkVisibility(func(key string) string { return settings[key] })
	found.expect(t, map[string]string{"visibility": "note heddle why"})
}
