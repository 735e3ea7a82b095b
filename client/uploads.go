package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Upload sends the first size bytes of content, unless the server has them
// already, and returns their hash for framework.UploadLocation. Servers keep an
// upload while a framework names it in sourceLocations, and otherwise for an hour.
func (c *Client) Upload(ctx context.Context, content io.ReaderAt, size int64) (string, error) {
	hash := sha256.New()
	if _, err := io.CopyN(hash, io.NewSectionReader(content, 0, size), size); err != nil {
		return "", fmt.Errorf("read the upload: %w", err)
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	path := "/v1/Uploads/" + sum
	err := c.send(ctx, http.MethodGet, path, nil)
	if errors.Is(err, ErrNotFound) {
		// Expect lets the server refuse an upload that is too large before it is sent.
		header := http.Header{"Content-Type": {"application/octet-stream"}, "Expect": {"100-continue"}}
		_, err = c.exchange(ctx, call{method: http.MethodPut, path: path, header: header, content: io.NewSectionReader(content, 0, size)}, nil)
	}
	if err != nil {
		return "", err
	}
	return sum, nil
}

// DeleteUnusedUploads drops the caller's uploads that no job needs, which would
// otherwise count against the caller's quota for an hour.
func (c *Client) DeleteUnusedUploads(ctx context.Context) error {
	return c.send(ctx, http.MethodDelete, "/v1/Uploads", nil)
}
