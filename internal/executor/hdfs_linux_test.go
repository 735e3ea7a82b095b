package executor

import (
	"crypto/rand"
	"path"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

func TestSourcesOnRealHDFS(t *testing.T) {
	t.Parallel()
	url := "hdfs://" + rig.Shared(t).NameNodeAddress()
	files := must.Get(hdfs.New(hdfs.Config{Address: url}))(t)
	user := "executor-" + rand.Text()
	home := "/user/" + user
	must.Succeed(t, files.MakeOwned(t.Context(), home, 0o755))
	defer func() { must.Succeed(t, files.RemoveOwned(t.Context(), home)) }()
	for name, content := range map[string]string{
		"run me.sh": "#!/bin/sh\nprintf 'script '", "code/deep/f": "folder ", "code/empty": "",
		"env.tar.gz": packed(t, "f", "archive "), "relative": "home",
	} {
		must.Succeed(t, files.MkdirAll(t.Context(), path.Dir(home+"/"+name), 0o755))
		must.Succeed(t, files.Replace(t.Context(), home+"/"+name, []byte(content)))
	}

	c := start(t)
	spec := protocol.Spec{
		HDFS: url, User: user, EntryPoint: `./run\ me.sh && cat code/deep/f code/empty env/f relative`,
		Sources: []string{url + home + "/run me.sh", " " + home + "/code/ ", "hdfs://" + home + "/env.tar.gz", "relative"},
	}
	must.Equal(t, "content", succeed(t, c, 0, spec), "script folder archive home")

	spec.Compat = true
	spec.ServiceVersion = 1
	spec.EntryPoint = "test -f env.tar.gz -a ! -e env"
	succeed(t, c, 1, spec)

	c.Run(2, protocol.Spec{User: user, Sources: []string{url + home + "/missing"}})
	exit := c.AwaitExit(2)
	must.Equal(t, "cause", exit.Cause, protocol.BadSpec)
	must.Contain(t, exit.Message, home+"/missing", "does not exist")
}
