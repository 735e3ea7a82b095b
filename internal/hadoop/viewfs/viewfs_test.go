package viewfs

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func settings(entries ...string) map[string]string {
	all := map[string]string{}
	for _, entry := range entries {
		cut := strings.LastIndex(entry, "=")
		all[KeyPrefix+entry[:cut]] = entry[cut+1:]
	}
	return all
}

var company = settings(
	"a.link./data=hdfs://one/warehouse", "a.link./data/v1.2/new/=hdfs://two:9000", "a.link./deep/er=hdfs://one/with%20space",
	"a.link./disk=file:///mnt", "a.link./other=viewfs://b/x", "a.link./loop=viewfs://a/loop", "a.link./bad=/no/scheme",
	"a.linkNfly.minReplication=2./copies=hdfs://one/c,hdfs://two/c", "a.homedir=/home",
	`a.linkRegex.^/user/(?<name>\w+)=hdfs://users/${name}`, `a.linkRegex.replaceresolveddstpath:_:-#.^/team/(\w+)=hdfs://teams/$1`,
	"b.link./data=hdfs://one/", "b.linkFallback=hdfs://rest/root",
	"c.linkMergeSlash=hdfs://whole/sub", "default.name.key=c",
)

func TestWhereAPathLeads(t *testing.T) {
	for _, c := range []struct{ table, name, want string }{
		{"a", "/data", "hdfs://one/warehouse"},
		{"a", "//data/./x/../y/", "hdfs://one/warehouse/y"},
		{"a", "/data/v1.2/old", "hdfs://one/warehouse/v1.2/old"},
		{"a", "/data/v1.2/new/f", "hdfs://two:9000/f"},
		{"a", "/deep/er/f", "hdfs://one/with space/f"},
		{"a", "/disk/f", "file:///mnt/f"},
		{"a", "/other/f", "hdfs://rest/root/x/f"},
		{"a", "/user/ann/f", "hdfs://users/ann/f"},
		{"a", "/team/a_b/c_d", "hdfs://teams/a-b/c_d"},
		{"b", "/data/f", "hdfs://one/f"},
		{"b", "/database", "hdfs://rest/root/database"},
		{"", "/f", "hdfs://whole/sub/f"},
	} {
		table, _ := Read(company, c.table)
		must.Equal(t, c.name, must.Get(table.Resolve(c.name))(t).String(), c.want)
	}
}

func TestAPathThatLeadsNowhereSaysWhy(t *testing.T) {
	table, _ := Read(company, "a")
	for name, want := range map[string]string{
		"/database": "no mount point of viewfs://a, which has /bad,", "/loop": "do they name each other", "/bad/f": "must be a URL", "/copies/f": "joins several",
	} {
		_, err := table.Resolve(name)
		must.Contain(t, fmt.Sprint(err), want)
	}
	_, err := table.Resolve("/deep")
	must.Match(t, "a folder above a mount point", err, fs.ErrNotExist)
	_, found := Read(company, "absent")
	must.Equal(t, "whether an unknown table is found", found, false)
}

func TestFoldersOfTheTableItself(t *testing.T) {
	table, _ := Read(company, "a")
	must.Equal(t, "the branches of /data", table.Branches("/data/"), []string{"v1.2"})
	must.Equal(t, "the branches of a mount point", len(table.Branches("/disk")), 0)
	must.Equal(t, "the home", table.Home("ann"), "/home/ann")
}

func FuzzTable(f *testing.F) {
	f.Add(`linkRegex.replaceresolveddstpath:a:b#.^/(\w)`, "viewfs://t/$1", "/a/b")
	f.Add("link./a", "hdfs://nn/b", "/a/../a/c")
	f.Fuzz(func(t *testing.T, entry, value, name string) {
		table, _ := Read(map[string]string{KeyPrefix + "t." + entry: value}, "t")
		if target, err := table.Resolve(name); err == nil && (target.Scheme == Scheme || !strings.HasPrefix(target.Path, "/")) {
			t.Errorf("%q leads to %+v", name, target)
		}
	})
}
