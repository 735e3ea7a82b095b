package archive

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shell"
)

// sample has what formats disagree on. Its file "far" repeats at a distance that
// only deflate64 reaches.
const sample = `mkdir -p s/d/empty; cd s; echo a >a; seq 20000 >d/numbers; echo x >'d/é 名'; ln a hard; ln -s ../a d/soft
head -c 40000 /dev/urandom >../noise; cat ../noise ../noise >far; truncate -s 200K zeros; echo end >>zeros; truncate -s 400K zeros
`

// checkAgainst has a script write the archive $A, and unpacks it beside the real tool.
func checkAgainst(t *testing.T, tool, name, script string) (dir string) {
	dir = t.TempDir()
	shell.Run(t, dir, fmt.Sprintf("A=$PWD/%s; mkdir want; %s %s", name, sample, script))
	shell.Run(t, dir+"/want", fmt.Sprintf("A=../%s; %s", name, tool))
	must.Succeed(t, Unpack(t.Context(), filepath.Join(dir, name), dir+"/got", Limits{}))
	shell.Run(t, dir, "diff -r --no-dereference want got")
	return dir
}

func TestWhatTarReads(t *testing.T) {
	for _, script := range []string{
		`tar cf $A --format=v7 .`, `tar cf $A --format=oldgnu .`, `tar cf $A --format=ustar *`,
		`touch $(printf %0200d 1); tar cf $A --format=gnu .`, `touch $(printf %0200d 1); tar cf $A --format=pax .`,
		`tar cSf $A --format=pax --sparse-version=0.0 .`, `tar cSf $A --format=pax --sparse-version=0.1 .`,
		`tar cf $A -V label .`, `tar cf $A -g ../snapshot .`, `tar cf $A --mtime=1960-01-01 --owner=:3000000 .`,
		`tar cPf $A $PWD`, `tar cf $A -T /dev/null`, `gzip </dev/null >$A`,
		`tar cf $A .; echo b >a; rm far; mkdir far; rmdir d/empty; touch d/empty; tar rf $A a far d/empty`,
		`touch BZh9 $'PK\3\4'; tar cf $A BZh9 PK*`, `zip -q0 z.zip a; tar cf $A z.zip`,
		`{ tar c .; echo garbage; } >$A`, `{ tar c a; tar c d; } >$A`,
		`tar -cb1 . | head -c -1024 >$A`, `tar -cb1 . | head -c -512 >$A`, `{ tar -cb1 . | head -c -512; seq 999; } >$A`,
		`tar czf $A .`, `tar cjf $A .`, `tar cJf $A .`, `tar cf $A --zstd .`,
		`tar c . | xz --x86 --lzma2 >$A`, `tar c . | lzip >$A`, `tar c . | compress >$A`,
		`tar c . | split -b 70000 --filter=gzip >$A`, `tar c . | split -b 70000 --filter=bzip2 >$A`,
		`tar c . | split -b 70000 --filter=xz >$A`, `tar c . | split -b 70000 --filter=zstd >$A`,
		`{ tar cz .; head -c 3 /dev/zero; } >$A`, `{ tar cz .; head -c 9999 /dev/zero; } >$A`,
		`{ tar cj .; seq 99; } >$A`, `{ tar cj .; echo; } >$A`, `{ tar cJ .; head -c 512 /dev/zero; } >$A`,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			checkAgainst(t, "tar xf $A", "a.tar", script)
		})
	}
}

func TestGarbageAfterAGzipIsLeftUnread(t *testing.T) {
	// tar unpacks all of it, and then passes on gzip's warning as its status.
	checkAgainst(t, "tar xf $A || test -f a", "a.tgz", `{ tar cz .; echo junk; } >$A`)
}

func TestSparseFilesKeepTheirHoles(t *testing.T) {
	for _, format := range []string{"gnu", "pax"} {
		dir := checkAgainst(t, "tar xf $A", "a.tar", "truncate -s 20M zeros; tar cSf $A . --format="+format)
		var stat syscall.Stat_t
		must.Succeed(t, syscall.Stat(dir+"/got/zeros", &stat))
		if stat.Blocks*512 > 1<<20 {
			t.Errorf("%s: the file takes %d blocks", format, stat.Blocks)
		}
	}
}

func TestWhatUnzipReads(t *testing.T) {
	for _, script := range []string{
		`zip -qry $A .`, `zip -qry0 $A .`, `zip -qryD $A .`, `zip -qry -fz $A .`, `zip -qry -Z bzip2 $A .`,
		`zip -qr - . | cat >$A`, `seq 99 | zip -q $A -`, `echo comment | zip -qrz $A .`,
		`zip -qr ../z.zip .; { echo '#!/bin/sh'; cat ../z.zip; } >$A`,
		`zip -qr ../z.zip .; { echo '#!/bin/sh'; cat ../z.zip; } >$A; zip -qA $A`,
		`zip -qr ../z.zip .; { head -c 2000 /dev/zero; cat ../z.zip; } >$A`,
		`zip -qr -fz ../z.zip .; { echo '#!/bin/sh'; cat ../z.zip; } >$A`,
		`zip -qr $A .; seq 99 >>$A`,
		`rm d/soft; seq 200000 >long; 7zz a -mm=Deflate64 $A .`,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			// Status 1 is a warning, as for a prefix.
			checkAgainst(t, "LC_ALL=C.UTF-8 unzip -q $A || test $? = 1", "a.zip", script)
		})
	}
}

func TestANodeWithNoPrograms(t *testing.T) {
	dir := t.TempDir()
	shell.Run(t, dir, "echo x >f; tar cJf xz.tar f; tar c f | lzip >lzip.tar")
	t.Setenv("PATH", "")
	must.Succeed(t, Unpack(t.Context(), dir+"/xz.tar", dir+"/out", Limits{}))
	checkTree(t, dir+"/out", tree{"f": "x\n"})
	must.Contain(t, fmt.Sprint(Unpack(t.Context(), dir+"/lzip.tar", dir+"/out", Limits{})), "needs the program lzip")
}

func TestDamageIsFoundInEveryCompression(t *testing.T) {
	for _, program := range []string{"gzip", "bzip2", "xz", "zstd"} {
		dir := t.TempDir()
		shell.Run(t, dir, "head -c 9999 /dev/urandom >f; tar c f | "+program+" >a")
		content := must.Get(os.ReadFile(dir + "/a"))(t)
		content[len(content)/2] ^= 1
		if _, err := unpack(t, content, Limits{}); err == nil {
			t.Errorf("%s: a changed bit went unnoticed", program)
		}
	}
}

// FuzzDeflate64 relies on the two methods being the same but for matches of 258
// bytes, which the counter in the text rules out.
func FuzzDeflate64(f *testing.F) {
	noise := make([]byte, 70_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	f.Add(noise, uint8(0))
	f.Add([]byte("abcabcabc"), uint8(6))
	f.Add(bytes.Repeat([]byte("some words "), 40_000), uint8(9))
	f.Fuzz(func(t *testing.T, data []byte, level uint8) {
		_, _ = io.CopyN(io.Discard, newDeflate64(bytes.NewReader(data)), 1<<20) // It must end, and not panic.

		var text, packed bytes.Buffer
		for i := 0; i < len(data); i += 100 {
			fmt.Fprintf(&text, "%s<%d>", bytes.ReplaceAll(data[i:min(len(data), i+100)], []byte("<"), nil), i)
		}
		writer, err := flate.NewWriter(&packed, int(level%10))
		must.Succeed(t, err)
		must.Get(writer.Write(text.Bytes()))(t)
		must.Succeed(t, writer.Close())
		must.Equal(t, "the text", string(must.Get(io.ReadAll(newDeflate64(&packed)))(t)), text.String())
	})
}
