package cli

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/secrets"
)

// maxSearchedBytes bounds the files that are searched for secrets. Larger ones are data.
const maxSearchedBytes = 256 << 10

// givesSecretAway reports whether a file is only there to hold one of the job's secrets. Uploads
// are not encrypted. Any other file with a secret in it may be needed, so it draws only a note.
func (f *shipFilter) givesSecretAway(item archive.Item) bool {
	if f.job == nil || len(f.job.descriptor.Secrets) == 0 && f.job.secretInFile == "" {
		return false
	}
	info, err := os.Lstat(item.Path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	name, isHolder := f.job.secretIn(item.Path, info)
	switch {
	case isHolder:
		f.note(fmt.Sprintf("%s stays behind, since it holds secret %s; to ship it, add the line !%[1]s to %[3]s", item.Name, name, ignoreFile))
	case name != "":
		f.note(fmt.Sprintf("%s holds the value of secret %s, and is shipped unencrypted; take the value out, or list the file in %s", item.Name, name, ignoreFile))
	}
	return isHolder
}

// secretIn names a secret whose value a regular file has. isHolder is true of a key file, and of
// the descriptor, where quotes or indentation may hide the value from a search.
func (j *job) secretIn(path string, info os.FileInfo) (name string, isHolder bool) {
	descriptor, err := os.Stat(j.origin.file)
	isDescriptor := err == nil && os.SameFile(info, descriptor)
	if isDescriptor && j.secretInFile != "" {
		return j.secretInFile, true
	}
	if len(j.descriptor.Secrets) == 0 || info.Size() > maxSearchedBytes {
		return "", false
	}
	content, _ := text.ReadFile(path) // The upload reports a file that cannot be read.
	name = secrets.FoundIn(string(content), j.descriptor.Secrets)
	isKeyFile := strings.TrimSpace(string(content)) == strings.TrimSpace(j.descriptor.Secrets[name].Value)
	return name, name != "" && (isDescriptor || isKeyFile)
}

func firstWithValue(given framework.Secrets) string {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name].Value != "" {
			return name
		}
	}
	return ""
}
