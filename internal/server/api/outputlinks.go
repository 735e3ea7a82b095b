package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/server/places"
)

// A browser streams a download to disk only from a plain URL, which cannot have a token
// in a header. So the server signs a URL that is good for that one download.

const (
	downloadsPath = "/v1/Downloads/"
	// linkLife bounds when a download may begin, not how long it may take.
	linkLife = 5 * time.Minute
)

type linkRequest struct {
	// Path is empty for the archive of all outputs.
	Path string `json:"path,omitempty"`
	// EscapedPath stands for a Path that is not UTF-8, as in the listing.
	EscapedPath string `json:"escapedPath,omitempty"`
}

type outputLink struct {
	// URL is a path on this server.
	URL string `json:"url"`
}

// ticket is what a link allows.
type ticket struct {
	Run     string        `json:"run"`
	UID     string        `json:"uid"`
	Path    []byte        `json:"path,omitempty"`
	Caller  places.Caller `json:"caller"`
	Expires int64         `json:"expires"`
}

func decodeLinkRequest(c *call) (request linkRequest, err error) {
	if c.request.ContentLength != 0 {
		err = c.decodeStrictly(&request, `{"path": "model.pt"}`)
	}
	if err != nil || request.EscapedPath == "" {
		return request, err
	}
	request.Path, err = url.PathUnescape(request.EscapedPath)
	if err != nil {
		return request, badRequest.errorf("escapedPath: %v", err)
	}
	return request, nil
}

func (a *API) sealTicket(encoded string) string {
	mac := hmac.New(sha256.New, a.config.Service.SigningKey())
	mac.Write([]byte("output link\x00" + encoded))
	return encoded + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// signOutputLink finds the file first: a page can show this refusal, but not a download's.
func (a *API) signOutputLink(c *call, request linkRequest) (outputLink, error) {
	r, err := a.callersResults(c)
	if err != nil {
		return outputLink{}, err
	}
	tree, err := a.openResults(r)
	if err != nil {
		return outputLink{}, err
	}
	defer closeTree(tree)
	if request.Path != "" {
		if _, err := findOutput(c.ctx, r, tree, request.Path); err != nil {
			return outputLink{}, err
		}
	}
	text, err := json.Marshal(ticket{r.runName(), r.UID, []byte(request.Path), r.caller, time.Now().Add(linkLife).UnixMilli()})
	return outputLink{downloadsPath + a.sealTicket(base64.RawURLEncoding.EncodeToString(text))}, err
}

func (a *API) readTicket(sealed string, now time.Time) (t ticket, err error) {
	encoded, _, _ := strings.Cut(sealed, ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // What was sealed decodes.
	if !sameSecret(sealed, a.sealTicket(encoded)) || json.Unmarshal(text, &t) != nil {
		return t, notFound.errorf("this is no download link of this server's")
	}
	if now.UnixMilli() > t.Expires {
		return t, gone.errorf("a download link is good for %v, and this one has expired", linkLife)
	}
	return t, nil
}

func (a *API) getLinkedOutput(c *call) error {
	t, err := a.readTicket(c.request.PathValue("ticket"), time.Now())
	if err != nil {
		return err
	}
	if a.config.BeginRequest != nil { // A server that exits when idle must stay for this, as for a user.
		end, ok := a.config.BeginRequest()
		if !ok {
			panic(http.ErrAbortHandler)
		}
		defer end()
	}
	r, err := a.findResults(c.ctx, t.Run)
	if err != nil {
		return err
	}
	if r.UID != t.UID {
		return unknownFramework(t.Run)
	}
	r.caller = t.Caller
	if len(t.Path) == 0 {
		return a.sendZip(c, r)
	}
	return a.sendOutput(c, r, string(t.Path))
}
