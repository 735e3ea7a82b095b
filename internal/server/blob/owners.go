package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
)

// ownersSuffix names the folder that has an empty file for each owner of a blob.
const ownersSuffix = ".owners"

// AddOwner records, for as long as the blob lasts, that a user has uploaded its content.
// Knowing the hash proves nothing, since hashes appear in descriptors.
func (f *Folder) AddOwner(hash, user string) error {
	if !IsHash(hash) {
		return notFound(hash)
	}
	if err := os.MkdirAll(f.path(hash+ownersSuffix), 0o700); err != nil {
		return err
	}
	return os.WriteFile(f.ownerFile(hash, user), nil, 0o600)
}

// TouchOwned is Touch for a user to whom other users' blobs do not exist.
func (f *Folder) TouchOwned(hash, user string) (Info, error) {
	if _, err := os.Stat(f.ownerFile(filepath.Base(hash), user)); err != nil {
		return Info{}, notFound(hash)
	}
	return f.Touch(hash)
}

func (f *Folder) ownerFile(hash, user string) string {
	return filepath.Join(f.path(hash+ownersSuffix), accountOf(user))
}

// accountOf hashes a user's name, which may be too long for a file's, or "..".
func accountOf(user string) string {
	sum := sha256.Sum256([]byte(user))
	return hex.EncodeToString(sum[:])
}
