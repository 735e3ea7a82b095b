package places_test

import (
	"crypto/rand"
	"os"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func record(user, outputDir string) *zkstore.Record {
	request := &framework.Request{Descriptor: framework.Descriptor{User: framework.User{Name: user}, OutputDir: outputDir}}
	return &zkstore.Record{UID: "7", Request: request, Status: framework.Status{FrameworkName: "job"}}
}

// started returns the place of a run that has been submitted.
func started(t *testing.T, p places.Places, user, outputDir string) *outputs.Place {
	t.Helper()
	place := must.Get(p.Survey(t.Context(), p.Choose(record(user, outputDir))))(t)
	must.Succeed(t, p.Make(t.Context(), place, outputDir))
	return place
}

func TestTheChoiceOfPlace(t *testing.T) {
	const name = "job-19700101T000000Z-7"
	blobs := must.Get(blob.OpenFolder(t.TempDir()))(t)
	known := places.Places{Blobs: blobs, HDFS: must.Get(hdfs.New(hdfs.Config{Address: "hdfs://nn:8020"}))(t)}
	rooted := known
	rooted.HDFSRoot = "/heddle"
	shared := rooted
	shared.Root = "/mnt"
	for _, c := range []struct {
		places          places.Places
		outputDir, want string
	}{
		{shared, "", "/mnt/" + name},
		{rooted, "", "hdfs://nn:8020/heddle/@outputs/" + name},
		{known, "", blobs.OutputsDir(name)},
		{shared, "/data/../mine/", "/mine"},
		{known, "hdfs:///a", "hdfs://nn:8020/a"},
		{known, "hdfs://NN/a", "hdfs://nn:8020/a"},
	} {
		must.Equal(t, "the place for "+c.outputDir, c.places.Name(c.places.Choose(record("ann", c.outputDir))), c.want)
	}
	for outputDir, want := range map[string]string{
		"out": "must be an absolute path", "/a/..": "whole file system", "hdfs://nn": "whole file system",
		"hdfs://other/a": "not on this server's HDFS, which is hdfs://nn:8020", "hdfs://nn:9000/a": "not on this", "hdfs:///12:30": "colon",
	} {
		must.Contain(t, known.Check(outputDir).Error(), outputDir, want)
	}

	run := record("ann", "")
	run.Outputs = rooted.Choose(run)
	must.Equal(t, "the place under other settings", shared.Choose(run), run.Outputs)
	run.Request.Descriptor.User.Name = "bob"
	must.Equal(t, "a new user has the old user's closed folder", rooted.Choose(run).Path == run.Outputs.Path, false)
}

func TestAnOutputDirGoesByTheMountTable(t *testing.T) {
	const link = "fs.viewfs.mounttable.all.link."
	settings := hdfs.Settings{link + "/data": "hdfs://nn:8020/warehouse", link + "/data/new": "hdfs://second/", link + "/cloud": "s3a://bucket/"}
	p := places.Places{HDFS: must.Get(hdfs.New(hdfs.Config{Address: "viewfs://all", Settings: settings}))(t)}
	for outputDir, want := range map[string]string{
		"viewfs://all/data/a": "/data/a", "viewfs:///data/a": "/data/a", "hdfs:///data/a": "/data/a",
		"hdfs://nn/warehouse/a": "/data/a", "hdfs://second:8020/a": "/data/new/a",
	} {
		must.Equal(t, "the place for "+outputDir, p.Name(p.Choose(record("ann", outputDir))), "viewfs://all"+want)
	}
	for outputDir, want := range map[string]string{
		"viewfs://all/a": "under no mount point", "viewfs://all/cloud/a": "s3a://bucket/a", "viewfs://other/data/a": "not on this",
		"hdfs://nn/data/a": "not on this", "hdfs://nn/warehouse/new/hidden": "not on this",
	} {
		must.Contain(t, p.Check(outputDir).Error(), outputDir, want)
	}
}

func TestOnHadoopAChosenFolderMustBeClaimed(t *testing.T) {
	p, dir := places.Places{}, t.TempDir()+"/out"
	place := started(t, p, "ann", dir)
	for _, uid := range []string{"", "8"} {
		_, err := p.Open(place, places.Operator)
		must.Match(t, "opening it unclaimed", err, places.ErrUnseen)
		must.Succeed(t, outputs.Claim(dir, uid))
	}
	must.Succeed(t, outputs.Claim(dir, place.ChosenBy))
	must.Succeed(t, os.WriteFile(dir+"/model.pt", nil, 0o600))
	tree := must.Get(p.Open(place, places.Person))(t)
	defer tree.Close()
	must.Get(tree.Stat(t.Context(), "model.pt"))(t)

	if os.Chown(dir+"/model.pt", os.Getuid()+1, -1) != nil {
		t.Skip("only root can make a file of another account")
	}
	_, err := tree.Open(t.Context(), "model.pt", 0)
	must.Match(t, "opening another account's file", err, os.ErrNotExist)
	must.Contain(t, must.Get(p.Delete(t.Context(), place, places.Person))(t), "another account")
}

func TestOnHDFSAPlaceIsItsUsersAlone(t *testing.T) {
	ctx, address := t.Context(), rig.Shared(t).NameNodeAddress()
	superuser, root := must.Get(hdfs.New(hdfs.Config{Address: address}))(t), "/places-test-"+rand.Text()
	must.Succeed(t, superuser.MakeOwned(ctx, root, 0o777))
	defer func() { must.Succeed(t, superuser.RemoveOwned(ctx, root)) }()
	p := places.Places{HDFS: superuser.As("heddle"), HDFSRoot: root}
	list := func(place *outputs.Place) ([]outputs.Entry, error) {
		tree := must.Get(p.Open(place, places.Person))(t)
		defer tree.Close()
		return outputs.List(ctx, tree)
	}

	hers := started(t, p, "ann", "")
	must.Succeed(t, superuser.As("ann").MkdirAll(ctx, hers.Path+"/checkpoint/1", 0o700))
	must.Equal(t, "her entries", len(must.Get(list(hers))(t)), 2)

	his := must.Get(p.Survey(ctx, p.Choose(record("bob", p.Name(hers)))))(t)
	_, err := list(his)
	must.Match(t, "his listing of her folder", err, os.ErrPermission)
	must.Contain(t, must.Get(p.Delete(ctx, his, places.Person))(t), "in use before")
	inside := p.Name(hers) + "/sub"
	must.Match(t, "making a place in it", p.Make(ctx, p.Choose(record("bob", inside)), inside), places.ErrUnusable)

	must.Equal(t, "what is kept of hers", must.Get(p.Delete(ctx, hers, places.Person))(t), "")
	_, err = superuser.Stat(ctx, hers.Path)
	must.Match(t, "her folder", err, os.ErrNotExist)
}
