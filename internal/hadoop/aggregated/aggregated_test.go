package aggregated

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// test/e2e reads what a real NodeManager writes. These files are made here, to reach each encoding.

type memoryFiles fstest.MapFS

func (m memoryFiles) List(_ context.Context, dir string) (files []fs.FileInfo, err error) {
	entries, err := fstest.MapFS(m).ReadDir(dir)
	for _, entry := range entries {
		info, _ := entry.Info()
		files = append(files, info)
	}
	return files, err
}

func (m memoryFiles) Open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(m[name].Data[offset:])), nil
}

// number uses the longest form.
func number(n int) string      { return string(binary.BigEndian.AppendUint64([]byte{0x87}, uint64(n))) }
func text(s string) string     { return number(len(s)) + s }
func javaText(s string) string { return string(binary.BigEndian.AppendUint16(nil, uint16(len(s)))) + s }

func record(key string, namesAndContents ...string) string {
	value := ""
	for i := 0; i < len(namesAndContents); i += 2 {
		value += javaText(namesAndContents[i]) + javaText(strconv.Itoa(len(namesAndContents[i+1]))) + namesAndContents[i+1]
	}
	half := len(value) / 2
	return text(javaText(key)) + number(-half) + value[:half] + text(value[half:])
}

func tfileOf(compression string, blocks ...string) []byte {
	file := string(magic)
	add := func(content string) (region string) {
		packed := bytes.NewBufferString(content)
		if compression == "gz" {
			packed.Reset()
			compressor := zlib.NewWriter(packed)
			_, _ = io.WriteString(compressor, content)
			_ = compressor.Close()
		}
		region = number(len(file)) + number(packed.Len()) + number(len(content))
		file += packed.String()
		return region
	}
	list := text(compression) + number(len(blocks))
	for _, b := range blocks {
		list += add(b)
	}
	indexes := number(1) + text(blockList) + text(compression) + add(list)
	trailer := append(binary.BigEndian.AppendUint64(nil, uint64(len(file))), 0, 1, 0, 0)
	return []byte(file + indexes + string(trailer) + string(magic))
}

func container(n int64) yarn.ContainerID {
	return yarn.ContainerID{Attempt: yarn.AttemptID{Application: yarn.ApplicationID{ClusterMillis: 1, Sequence: 10007}, Number: 1}, Sequence: n}
}

var long = strings.Repeat("0123456789", 10_000)

func sample(compression string) []byte {
	return tfileOf(compression,
		record("VERSION", "", "1")+record(container(1).String(), "stdout", "first"),
		record(container(2).String(), "stdout", "second")+record(container(3).String(), "stderr", "oops", "stdout", long))
}

func TestEachLayoutAndCompressionIsRead(t *testing.T) {
	for dir, compression := range map[string]string{"logs": "none", "logs-tfile": "gz", "bucket-logs-tfile/0007": "gz"} {
		dir = "alice/" + dir + "/application_1_10007/"
		reader := &Reader{Dir: "alice", Files: memoryFiles{
			dir + "node_8041": {Data: sample(compression)}, dir + "node_8041.tmp": {}, dir + "other_8041": {},
		}}
		folder := must.Get(reader.Find(t.Context(), container(3), "node"))(t)
		must.Equal(t, "files", must.Get(folder.List(t.Context()))(t), []tasklog.File{{Name: "stderr", Size: 4}, {Name: "stdout", Size: 100_000}})
		for _, offset := range []int64{3, 50_000, 7} {
			must.Equal(t, "stdout", string(must.Get(tasklog.ReadRange(t.Context(), folder, "stdout", offset, 50_000))(t)), long[offset:][:50_000])
		}
		must.Equal(t, "stderr", string(must.Get(tasklog.ReadRange(t.Context(), folder, "stderr", 0, 4))(t)), "oops")
		_, err := reader.Find(t.Context(), container(4), "node")
		must.Match(t, "a container that is not there", err, fs.ErrNotExist)
	}
}

func find(ctx context.Context, file []byte) (*Folder, error) {
	return (&Reader{Dir: "u", Files: memoryFiles{"u/logs/application_1_10007/n_1": {Data: file}}}).Find(ctx, container(1), "n")
}

func TestOtherFormatsAreNamed(t *testing.T) {
	_, err := find(t.Context(), sample("lzo"))
	must.Contain(t, fmt.Sprint(err), `its compression is "lzo"`)
	_, err = find(t.Context(), []byte(long))
	must.Match(t, "another format", err, errUnknownFormat)
}

func TestNumbers(t *testing.T) {
	for encoded, want := range map[string]int64{
		"\x7f": 127, "\xe0": -32, "\xdd\xd3": 0x11d3, "\xcb\x00": -256, "\xb2\x01\x02": 0x0a0102, "\x98\x00\x00": -1 << 20,
		"\x91\x01\x02\x03": 0x01010203, "\x83\x7f\xff\xff\xff": math.MaxInt32, number(-5): -5,
	} {
		d := must.Get(nodeFile{memoryFiles{"": {Data: []byte(encoded)}}, "", 9}.open(t.Context(), block{"none", 0, 9}))(t)
		must.Equal(t, fmt.Sprintf("%x", encoded), d.number(), want)
		must.Succeed(t, d.err)
	}
}

func FuzzFind(f *testing.F) {
	f.Add(tfileOf("none", record(container(1).String(), "stdout", "first")))
	f.Fuzz(func(t *testing.T, file []byte) {
		folder, err := find(t.Context(), file)
		if err != nil {
			return
		}
		for _, log := range folder.logs {
			must.Get(tasklog.ReadRange(t.Context(), folder, log.Name, 0, 0))(t)
		}
	})
}
