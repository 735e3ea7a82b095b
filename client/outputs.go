package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// Outputs lists what a run has in its HEDDLE_OUTPUT_DIR.
type Outputs struct {
	// OutputDir names the place: a path, or a URL.
	OutputDir string `json:"outputDir"`
	Run       int    `json:"run"`
	// Files and EmptyFolders are in order of path.
	Files        []OutputFile `json:"files"`
	EmptyFolders []OutputFile `json:"emptyFolders,omitempty"`
}

// OutputFile is a file or a symbolic link. A folder has only a path.
type OutputFile struct {
	// Path has slashes, and is relative to the outputs.
	Path              string `json:"path"`
	Size              int64  `json:"size"`
	ModifiedTimestamp int64  `json:"modifiedTimestamp"`
	Executable        bool   `json:"executable,omitempty"`
	// Link is where a link points.
	Link string `json:"link,omitempty"`
	// EscapedPath and EscapedLink are set, with %XX for bytes, where those are not UTF-8 and
	// JSON cannot hold them. [Client.Outputs] puts the true bytes in Path and Link.
	EscapedPath string `json:"escapedPath,omitempty"`
	EscapedLink string `json:"escapedLink,omitempty"`
}

// Outputs lists the outputs of NAME or NAME@N, even if it has been deleted.
func (c *Client) Outputs(ctx context.Context, name string) (Outputs, error) {
	list, err := get[Outputs](ctx, c, frameworkPath(name)+"/Outputs", nil)
	for _, files := range [][]OutputFile{list.Files, list.EmptyFolders} {
		for i := range files {
			path, _ := url.PathUnescape(files[i].EscapedPath)
			link, _ := url.PathUnescape(files[i].EscapedLink)
			files[i].Path = cmp.Or(path, files[i].Path)
			files[i].Link = cmp.Or(link, files[i].Link)
		}
	}
	return list, err
}

// OutputOptions say what to read of a file.
type OutputOptions struct {
	Offset int64
	// Listed, if set, fails the call with ErrChanged unless the file still has that size and time.
	Listed *OutputFile
}

// OutputContent is a file that is being read. The caller closes it.
type OutputContent struct {
	io.ReadCloser
	// Size is that of the whole file.
	Size, ModifiedTimestamp int64
}

// OpenOutput reads one file of a run's outputs.
func (c *Client) OpenOutput(ctx context.Context, name, path string, options OutputOptions) (OutputContent, error) {
	const tagFormat = `"%d-%d"`
	elements := []string{frameworkPath(name), "Outputs"}
	for element := range strings.SplitSeq(path, "/") {
		elements = append(elements, segment(element))
	}
	header := http.Header{}
	if options.Offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", options.Offset))
	}
	if listed := options.Listed; listed != nil {
		header.Set("If-Match", fmt.Sprintf(tagFormat, listed.Size, listed.ModifiedTimestamp))
	}
	response, err := c.do(ctx, call{method: http.MethodGet, path: strings.Join(elements, "/"), header: header})
	if err != nil {
		return OutputContent{}, err
	}
	content := OutputContent{ReadCloser: response.Body}
	_, err = fmt.Sscanf(strings.TrimPrefix(response.Header.Get("ETag"), "W/"), tagFormat, &content.Size, &content.ModifiedTimestamp)
	if err != nil || options.Offset > 0 && response.StatusCode != http.StatusPartialContent {
		response.Body.Close()
		return OutputContent{}, fmt.Errorf("the answer of %s for %s is not that of a Heddle server", c.URL(), path)
	}
	return content, nil
}

// OutputDeletion says what became of a run's outputs.
type OutputDeletion struct {
	OutputDir string `json:"outputDir"`
	Deleted   bool   `json:"deleted"`
	// Left is a sentence that says why they were not deleted.
	Left string `json:"left,omitempty"`
	// EarlierRuns, as NAME@N, are those whose outputs this run went on with, and which have lost them too.
	EarlierRuns []string `json:"earlierRuns,omitempty"`
}

// DeleteOutputs deletes the outputs of NAME or NAME@N, and its UserStore on HDFS. It fails
// with ErrConflict until the run has ended.
func (c *Client) DeleteOutputs(ctx context.Context, name string) (OutputDeletion, error) {
	return replyTo[OutputDeletion](ctx, c, call{method: http.MethodDelete, path: frameworkPath(name) + "/Outputs"})
}
