package protocol

import "strings"

// NodeWeb is how a container reaches the web server of its own NodeManager.
type NodeWeb struct {
	HTTPS bool `json:"https,omitempty"`
	// Certificates are those of Hadoop.
	Certificates string `json:"certificates,omitempty"`
}

// NodeWeb is the same for all of the cluster's nodes.
func (c MasterConfig) NodeWeb() NodeWeb {
	secureRM := len(c.ResourceManagers) > 0 && strings.HasPrefix(c.ResourceManagers[0], "https://")
	if c.Hadoop.NodeScheme == "http" || c.Hadoop.NodeScheme == "" && !secureRM {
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
