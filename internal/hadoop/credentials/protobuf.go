package credentials

import "google.golang.org/protobuf/encoding/protowire"

// Field numbers of the file, and of each of its entries.
const (
	fileTokens  = 1
	fileSecrets = 2

	entryAlias  = 1
	entryToken  = 2
	entrySecret = 3
)

// ParseToken decodes a token as Hadoop's protocols carry it.
func ParseToken(data []byte) (Token, error) {
	f, err := lastFields(data)
	return Token{Identifier: f[1], Password: f[2], Kind: string(f[3]), Service: string(f[4])}, err
}

func (c Credentials) parseProtobuf(data []byte) error {
	file, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return errDamaged
	}
	return eachField(file, func(number protowire.Number, value []byte) error {
		if number != fileTokens && number != fileSecrets {
			return nil
		}
		entry, err := lastFields(value)
		if err != nil {
			return err
		}
		alias := string(entry[entryAlias])
		if number == fileSecrets {
			c.Secrets[alias] = entry[entrySecret]
			return nil
		}
		c.Tokens[alias], err = ParseToken(entry[entryToken])
		return err
	})
}

func lastFields(data []byte) (map[protowire.Number][]byte, error) {
	fields := map[protowire.Number][]byte{}
	return fields, eachField(data, func(number protowire.Number, value []byte) error {
		fields[number] = value
		return nil
	})
}

// eachField visits the length-delimited fields, the only kind that a token file uses.
func eachField(data []byte, visit func(protowire.Number, []byte) error) error {
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return errDamaged
		}
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			if err := visit(number, value); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}
