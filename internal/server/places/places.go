// Package places decides where each run's outputs go, and opens them for the API.
//
//	places.go  the choice, and its name for users
//	make.go    what the service does before a run starts
//	open.go    reading, with no more rights than the job has
//	delete.go  deleting what is only the job's
//	account.go places that other Unix users of the server's machine control
package places

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/zkstore"
)

const (
	// hdfsOutputsName is no framework's, since a name cannot hold "@".
	hdfsOutputsName = "@outputs"
)

// Places is what a server has to keep outputs in. All of it may be left out.
type Places struct {
	// Root is a folder that all nodes share.
	Root string
	// UsersRoot takes its place for the jobs that run as their own Unix users.
	UsersRoot string
	Blobs     *blob.Folder
	// HDFS is the cluster's, and HDFSRoot the server's folder there.
	HDFS     *hdfs.FS
	HDFSRoot string
	// Local says that tasks run on the server's machine. Accounts then has its other Unix users.
	Local    bool
	Accounts *accounts.Host
	// Private are the server's own folders.
	Private []string
}

// Choose returns the place for a run's next attempt. Retries and new versions keep the
// place that they have. A new run gets a new one, so that it does not resume from an old
// one's checkpoints.
func (p Places) Choose(record *zkstore.Record) *outputs.Place {
	descriptor, old := &record.Request.Descriptor, record.Outputs
	user := descriptor.User.Name
	next, err := p.parse(descriptor.OutputDir)
	if descriptor.OutputDir == "" || err != nil { // Make reports the error.
		return p.chooseDefault(record)
	}
	next.User = user
	if next.Kind == outputs.Shared {
		next.Account = p.accountName(record.Request)
	}
	if old != nil && old.Kind == next.Kind && old.Path == next.Path && old.User == user && old.Account == next.Account {
		return old
	}
	next.ChosenBy = record.UID
	return &next
}

// accountName is the Unix user whose tasks write a job's outputs, or "" for the server's own.
func (p Places) accountName(request *framework.Request) string {
	if p.Accounts == nil || request.Account != framework.OwnAccount {
		return ""
	}
	return request.Descriptor.User.Name
}

func (p Places) chooseDefault(record *zkstore.Record) *outputs.Place {
	old := record.Outputs
	switch {
	case old == nil || old.Chosen || old.Kind == outputs.OnHDFS && old.User != record.Request.Descriptor.User.Name:
		return p.byDefault(record)
	case old.Kind != outputs.Shared || old.Account == p.accountName(record.Request):
		return old
	}
	next := p.byDefault(record)
	next.CopyOf = old.Path
	next.CopyOfAccount = old.Account
	return next
}

func (p Places) byDefault(record *zkstore.Record) *outputs.Place {
	user := record.Request.Descriptor.User.Name
	created := time.UnixMilli(record.Status.FrameworkCreatedTimestamp).UTC().Format("20060102T150405Z")
	name := fmt.Sprintf("%.200s-%s-%s", record.Status.FrameworkName, created, record.UID)
	switch account := p.accountName(record.Request); {
	case account != "":
		return &outputs.Place{Kind: outputs.Shared, Path: path.Join(p.UsersRoot, name), Account: account}
	case p.Root != "":
		return &outputs.Place{Kind: outputs.Shared, Path: path.Join(p.Root, name)}
	case p.HDFSRoot == "":
		return &outputs.Place{Kind: outputs.OnServer, Path: name}
	case record.Outputs != nil: // The run's first folder may be closed to its new user.
		name = fmt.Sprintf("%s-%d", name, record.Attempt)
	}
	return &outputs.Place{Kind: outputs.OnHDFS, Path: path.Join("/", p.HDFSRoot, hdfsOutputsName, name), User: user}
}

// Describe says where byDefault puts outputs.
func (p Places) Describe() string {
	switch {
	case p.Root != "" && p.Local:
		return "in " + p.Root
	case p.Root != "":
		return "in " + p.Root + ", which all nodes must share"
	case p.HDFSRoot != "":
		return "in " + p.Name(&outputs.Place{Kind: outputs.OnHDFS, Path: path.Join("/", p.HDFSRoot, hdfsOutputsName)})
	}
	return "by the server, in " + p.Name(&outputs.Place{Kind: outputs.OnServer})
}

// Check refuses a descriptor's outputDir that this server's jobs cannot use.
func (p Places) Check(outputDir string) error {
	if outputDir == "" {
		return nil
	}
	if _, err := p.parse(outputDir); err != nil {
		return fmt.Errorf("outputDir: %.300q %w", outputDir, err)
	}
	return nil
}

// problem completes a sentence that begins with an outputDir.
type problem string

func (p problem) Error() string { return string(p) }

func (p Places) parse(outputDir string) (outputs.Place, error) {
	place := outputs.Place{Kind: outputs.Shared, Path: outputDir, Chosen: true}
	if strings.HasPrefix(outputDir, "hdfs://") || strings.HasPrefix(outputDir, "viewfs://") {
		name, err := p.parseOnHDFS(outputDir)
		if err != nil {
			return place, err
		}
		place.Kind = outputs.OnHDFS
		place.Path = name
	}
	place.Path = path.Clean(place.Path)
	switch {
	case !path.IsAbs(place.Path):
		return place, problem("must be an absolute path that all nodes share, or an hdfs:// URL")
	case place.Path == "/":
		return place, problem("is a whole file system; name a folder in it")
	}
	return place, nil
}

func (p Places) parseOnHDFS(url string) (string, error) {
	if p.HDFS == nil {
		return "", problem("is on HDFS, and this server has none; give an absolute path that all nodes share")
	}
	name, ok := p.HDFS.PathOf(url)
	switch {
	case !ok:
		return "", problem("is not on this server's HDFS, which is " + p.HDFS.URL() + "; hdfs:///PATH means that one")
	case strings.Contains(name, ":"):
		return "", problem("has a colon in its path, which HDFS refuses")
	}
	if err := p.HDFS.Check(name); err != nil && name != "/" {
		return "", problem("is not on HDFS: " + err.Error())
	}
	return name, nil
}

// Name returns a place as users are told it, which is empty for nil.
func (p Places) Name(place *outputs.Place) string {
	switch {
	case place == nil:
		return ""
	case place.Kind == outputs.OnHDFS && p.HDFS == nil:
		return "hdfs://" + place.Path
	case place.Kind == outputs.OnHDFS:
		first, _, _ := strings.Cut(p.HDFS.URL(), ",")
		return first + place.Path
	case place.Kind == outputs.OnServer && p.Blobs != nil:
		return p.Blobs.OutputsDir(place.Path)
	}
	return place.Path
}
