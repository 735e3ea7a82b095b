package hdfs

import (
	"fmt"
	"io"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/hadoop/erasure"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

// The library knows nothing of erasure coding, but it does know how to read a block from a
// DataNode, with checksums and at each level of protection. So each unit of a block group is
// shown to it as a file of one block, by answering two of its calls in the NameNode's place.
// WebHDFS would do all this for us, but needs other ports, and under Kerberos other credentials.

// open returns a file's content from an offset on.
func (s *session) open(name string, offset int64) (io.ReadCloser, error) {
	file, err := s.client.Open(name)
	if err != nil {
		return nil, err
	}
	status, _ := file.Stat().Sys().(*native.FileStatus)
	offset = min(offset, file.Stat().Size())
	if status.GetEcPolicy() == nil || file.Stat().IsDir() {
		_, err := file.Seek(offset, io.SeekStart)
		return file, err
	}
	if status.GetFileEncryptionInfo() != nil {
		return nil, fmt.Errorf("%s %w: it is both erasure-coded and in an encryption zone; copy it with 'hdfs dfs -get' in the command", name, ErrUnsupported)
	}
	located, err := s.call("getBlockLocations", rpc.Message{}.Text(1, name).Int(2, 0).Int(3, file.Stat().Size()))
	if err != nil {
		return nil, err
	}
	striped, err := s.stripedFile(located.Message(1))
	if err != nil {
		return nil, fmt.Errorf("the erasure-coded file %s %w: %w", name, ErrUnsupported, err)
	}
	return striped.Open(offset), nil
}

// builtInPolicies are by id, which is all that the NameNode says of them.
var builtInPolicies = [...]erasure.Policy{
	1: {Codec: "rs", DataUnits: 6, ParityUnits: 3, CellBytes: 1 << 20},
	2: {Codec: "rs", DataUnits: 3, ParityUnits: 2, CellBytes: 1 << 20},
	3: {Codec: "rs-legacy", DataUnits: 6, ParityUnits: 3, CellBytes: 1 << 20},
	4: {Codec: "xor", DataUnits: 2, ParityUnits: 1, CellBytes: 1 << 20},
	5: {Codec: "rs", DataUnits: 10, ParityUnits: 4, CellBytes: 1 << 20},
}

// policyOf reads an ErasureCodingPolicyProto.
func policyOf(policy rpc.Fields) erasure.Policy {
	if id := policy.Int(4); 0 < id && id < int64(len(builtInPolicies)) {
		return builtInPolicies[id]
	}
	schema := policy.Message(2)
	return erasure.Policy{Codec: schema.Text(1), DataUnits: int(schema.Int(2)), ParityUnits: int(schema.Int(3)), CellBytes: policy.Int(3)}
}

// stripedFile reads a LocatedBlocksProto.
func (s *session) stripedFile(located rpc.Fields) (erasure.File, error) {
	file := erasure.File{Policy: policyOf(located.Message(7))}
	for _, group := range located.Messages(2) {
		// The length leaves out a group that is still being written.
		if group.Int(2) < located.Int(1) {
			file.Groups = append(file.Groups, erasure.Group{
				Bytes: group.Message(1).Int(4),
				OpenUnit: func(unit int, size, offset int64) (io.ReadCloser, error) {
					return s.openUnit(group, unit, size, offset)
				},
			})
		}
	}
	if err := located.Err(); err != nil {
		return file, err
	}
	return file, file.Policy.Check()
}

// openUnit takes the group's LocatedBlockProto.
func (s *session) openUnit(group rpc.Fields, unit int, size, offset int64) (io.ReadCloser, error) {
	whole, nodes, tokens := group.Message(1), group.Repeated(3), group.Repeated(10)
	id := rpc.Message{}.Text(1, whole.Text(1)).Int(2, whole.Int(2)+int64(unit)).Int(3, whole.Int(3)).Int(4, size)
	block := rpc.Message{}.Bytes(1, id).Int(2, 0).Bool(4, false)
	var token []byte
	for i, index := range group.Bytes(9) {
		if int(index) == unit && i < min(len(nodes), len(tokens)) {
			block = block.Bytes(3, nodes[i])
			token = tokens[i]
		}
	}
	if token == nil {
		return nil, fmt.Errorf("no live DataNode has blk_%d", whole.Int(2)+int64(unit))
	}
	const isFile = 2
	status := rpc.Message{}.Int(1, isFile).Text(2, "").Int(3, size).Bytes(4, rpc.Message{}.Int(1, 0)).Text(5, "").Text(6, "").Int(7, 0).Int(8, 0)
	locations := rpc.Message{}.Int(1, size).Bytes(2, block.Bytes(5, token)).Bool(3, false).Bool(5, true)
	s.standIn.Store(&map[string]rpc.Message{"getFileInfo": rpc.Message{}.Bytes(1, status), "getBlockLocations": rpc.Message{}.Bytes(1, locations)})
	defer s.standIn.Store(nil)
	file, err := s.client.Open("/unit")
	if err != nil {
		return nil, err
	}
	// An empty read makes it ask for the locations now.
	if _, err := file.Read(nil); err != nil {
		return nil, err
	}
	_, err = file.Seek(offset, io.SeekStart)
	return file, err
}

// intercept also has each new file replicated, even in a folder that is erasure-coded,
// since the library cannot write stripes.
func (s *session) intercept(method string, request rpc.Message) (send, reply rpc.Message) {
	const flagsField, shouldReplicate = 4, 0x80
	if method == "create" {
		return request.Int(flagsField, rpc.Decode(request).Int(flagsField)|shouldReplicate), nil
	}
	if replies := s.standIn.Load(); replies != nil {
		reply = (*replies)[method]
	}
	return request, reply
}
