package credentials

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle/heddle/internal/hadoop/rpc"
)

// Field numbers of the file, and of each of its entries.
const (
	fileTokens  = 1
	fileSecrets = 2

	entryAlias  = 1
	entryToken  = 2
	entrySecret = 3
)

// DecodeToken reads a token as Hadoop's protocols carry it.
func DecodeToken(token rpc.Fields) Token {
	return Token{Identifier: token.Bytes(1), Password: token.Bytes(2), Kind: token.Text(3), Service: token.Text(4)}
}

func (c Credentials) parseProtobuf(data []byte) error {
	encoded, size := protowire.ConsumeBytes(data)
	file := rpc.Decode(encoded)
	for _, entry := range file.Messages(fileTokens) {
		c.Tokens[entry.Text(entryAlias)] = DecodeToken(entry.Message(entryToken))
	}
	for _, entry := range file.Messages(fileSecrets) {
		c.Secrets[entry.Text(entryAlias)] = entry.Bytes(entrySecret)
	}
	if size < 0 || file.Err() != nil {
		return errDamaged
	}
	return nil
}
