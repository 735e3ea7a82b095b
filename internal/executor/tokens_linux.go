package executor

import (
	"context"
	"fmt"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/protocol"
)

// takeSecret moves the executor's secret out of the container's token file. The
// command needs that file for HDFS, and Hadoop's clients copy all of it into any
// job that they submit.
func takeSecret() ([]byte, error) {
	tokens, err := credentials.FromEnvironment()
	if err != nil {
		return nil, err
	}
	secret := tokens.Secrets[protocol.SecretAlias]
	if len(secret) == 0 {
		return nil, fmt.Errorf("the token file has no secret named %q", protocol.SecretAlias)
	}
	delete(tokens.Secrets, protocol.SecretAlias)
	return secret, tokens.ToEnvironment()
}

// keepTokensFresh replaces the HDFS token in that file, if it has one, until ctx ends.
func (l *link) keepTokensFresh(ctx context.Context) {
	holder := delegation.Holder{Caller: l.caller, Secret: l.secret, Transport: l.client.Transport, Servers: l.servers, Log: l.log}
	holder.Run(ctx)
}
