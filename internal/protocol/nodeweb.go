package protocol

import "strings"

// NodeWeb is how a container reaches the web server of its own NodeManager.
type NodeWeb struct {
	HTTPS bool `json:"https,omitempty"`
	// Certificates are those of Hadoop.
	Certificates string `json:"certificates,omitempty"`
}

// NodeWeb goes by the RM's scheme, since yarn.http.policy sets it for the nodes too.
func (c MasterConfig) NodeWeb() NodeWeb {
	if len(c.ResourceManagers) == 0 || !strings.HasPrefix(c.ResourceManagers[0], "https://") {
		return NodeWeb{}
	}
	return NodeWeb{HTTPS: true, Certificates: c.Hadoop.Certificates}
}

// URL is that of the web server at a host:port.
func (w NodeWeb) URL(address string) string {
	if w.HTTPS {
		return "https://" + address
	}
	return "http://" + address
}
