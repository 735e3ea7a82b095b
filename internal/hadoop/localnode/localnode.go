// Package localnode is what a container can learn of the NodeManager that started it: from
// the settings in HADOOP_CONF_DIR, which the NodeManager passes on, and from its web server.
// Either may be out of reach, as under Docker or Kerberos.
package localnode

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// callTimeout allows for the page of GPUs, for which the NodeManager runs nvidia-smi.
const callTimeout = 10 * time.Second

// Settings returns one of the node's settings, or "" if it is not set or cannot be read.
type Settings func(key string) string

// ReadSettings reads the node's site files.
func ReadSettings() Settings {
	dir := os.Getenv(conf.DirVariable)
	if dir == "" {
		return noSettings
	}
	site, err := conf.Load(dir)
	if err != nil {
		return noSettings
	}
	return site.Get
}

func noSettings(string) string { return "" }

func (s Settings) isTrue(key string) bool { return strings.EqualFold(s(key), "true") }

// GPUDevices lists the devices of the node's GPU plugin, which are none where that is off.
func GPUDevices(ctx context.Context, web protocol.NodeWeb, user string) ([]yarn.GPUDevice, error) {
	return ask(ctx, web, user, func(ctx context.Context, client *yarn.Client, node string) ([]yarn.GPUDevice, error) {
		return client.GPUDevices(ctx, node)
	})
}

// ask makes one call to the node's web server.
func ask[T any](ctx context.Context, web protocol.NodeWeb, user string, call func(context.Context, *yarn.Client, string) (T, error)) (none T, err error) {
	host, port := os.Getenv("NM_HOST"), os.Getenv("NM_HTTP_PORT")
	if host == "" || port == "" {
		return none, errors.New("NM_HOST or NM_HTTP_PORT is not set")
	}
	node := net.JoinHostPort(host, port)
	transport := protocol.Hadoop{Certificates: web.Certificates}.Transport()
	transport.Proxy = nil
	transport.DisableKeepAlives = true
	client, err := yarn.NewClient(yarn.Config{URLs: []string{web.URL(node)}, User: user, Transport: transport})
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return call(ctx, client, node)
}
