package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/secrets"
)

// maxSearchedBytes bounds the files that are searched for secrets. Larger ones are data.
const maxSearchedBytes = 256 << 10

// givesSecretAway reports whether a file is only there to hold one of the job's secrets: a key
// file, or the descriptor. Uploads are not encrypted. Any other file with a secret in it may be
// needed, so it draws only a note.
func (f *shipFilter) givesSecretAway(item archive.Item) bool {
	if len(f.secrets) == 0 {
		return false
	}
	info, err := os.Lstat(item.Path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSearchedBytes {
		return false
	}
	content, _ := text.ReadFile(item.Path) // The packer reports a file that cannot be read.
	name := secrets.FoundIn(string(content), f.secrets)
	switch {
	case name == "":
		return false
	case item.Path == f.descriptorFile, strings.TrimSpace(string(content)) == strings.TrimSpace(f.secrets[name].Value):
		f.note(fmt.Sprintf("%s stays behind, since it holds secret %s; to ship it, add the line !%[1]s to %[3]s", item.Name, name, ignoreFile))
		return true
	}
	f.note(fmt.Sprintf("%s holds the value of secret %s, and is shipped unencrypted; take the value out, or list the file in %s", item.Name, name, ignoreFile))
	return false
}
