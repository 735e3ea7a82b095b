package remote

import (
	"net/http"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
)

// Access is how a container reaches HDFS and the servers.
type Access struct {
	HDFS          string
	FileSystems   hdfs.Settings
	Client        *http.Client
	Servers       func() []string
	Authorization string
}

// Open returns the Tree of a place that is not Shared. It contacts nobody.
func Open(place outputs.Place, access Access) (outputs.Tree, error) {
	if place.Kind == outputs.OnServer {
		return NewTree(access.Client, access.Servers, access.Authorization), nil
	}
	files, err := hdfs.New(hdfs.Config{Address: access.HDFS, Settings: access.FileSystems, User: place.User})
	if err != nil {
		return nil, err
	}
	return files.Tree(place.Path), nil
}
