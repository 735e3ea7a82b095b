package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// logIn returns the client of Hadoop. Under Kerberos it also sets s.proxy.
func (s *server) logIn(ctx context.Context) (*yarn.Client, protocol.Hadoop, error) {
	settings := s.config.Kerberos
	proxy, hadoop, err := delegation.LogIn(delegation.Access{
		ResourceManagers: s.config.YARN, ConfDir: s.config.HadoopConfDir, CAFile: settings.CAFile,
		Kerberos: kerberos.Config{Keytab: settings.Keytab, Principal: settings.Principal, Cache: settings.TicketCache},
	})
	if err != nil {
		return nil, hadoop, err
	}
	if hadoop.Secured() {
		s.proxy = proxy
		s.log.Infof("Logged in to Kerberos as %s", proxy.Login.Principal())
		s.background(ctx, func(ctx context.Context) { proxy.Login.Run(ctx, s.log) })
	}
	return proxy.Client, hadoop, nil
}

// withLoginHint names the flag that a secured cluster's refusal calls for.
func (s *server) withLoginHint(err error) error {
	if refusal, ok := errors.AsType[*yarn.RefusedError](err); ok && refusal.Status == http.StatusUnauthorized && s.proxy == nil {
		return fmt.Errorf("%w; for a cluster under Kerberos, give --keytab or --ticket-cache", err)
	}
	// The client keeps only the text of a failure to connect.
	if strings.Contains(err.Error(), (&tls.CertificateVerificationError{Err: errors.New("")}).Error()) {
		return fmt.Errorf("%w; --hadoop-ca-file names the authority to trust", err)
	}
	return err
}

// issueTokensOf makes a file system the source of users' tokens.
func (s *server) issueTokensOf(ctx context.Context, files *hdfs.FS) {
	renewer, err := s.cluster.yarn.Conf(ctx, "yarn.resourcemanager.principal")
	if err != nil {
		s.log.WithError(err).Warn("The ResourceManager's principal is unknown, so it cannot renew the token that NodeManagers aggregate logs with")
	}
	s.proxy.Renewer = strings.ReplaceAll(renewer, "_HOST", hostOf(s.config.YARN[0]))
	s.proxy.ClusterSettings = s.cluster.files.ofCluster
	s.proxy.HDFS = files
	s.proxy.Volumes = files.Volumes(s.config.HDFSRoot)
}
