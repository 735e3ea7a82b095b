package blob

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	// chargesName is the folder that has one for each user. That has a file for each upload,
	// named HASH-SIZE, so that one listing gives the user's total. The file holds the name of
	// the job that last took the upload, and is empty while the upload waits for one.
	chargesName = "uploaded"
	// leastCost is what even an empty file takes of a disk.
	leastCost = 4 << 10
)

func costOf(size int64) int64 { return max(size, leastCost) }

// Charge is an upload that counts against a user's quota.
type Charge struct {
	Info
	// Job last took the upload. It is empty if none has since the user last asked for it.
	Job string
	// Noted is when either happened.
	Noted time.Time
}

func (f *Folder) chargesDir(account string) string { return filepath.Join(f.dir, chargesName, account) }

func (f *Folder) chargeFile(account string, info Info) string {
	return filepath.Join(f.chargesDir(account), fmt.Sprintf("%s-%d", info.SHA256, info.Size))
}

func (f *Folder) charged(user string) ([]Info, error) {
	entries, err := os.ReadDir(f.chargesDir(accountOf(user)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the user's uploads: %w", err)
	}
	var infos []Info
	for _, entry := range entries {
		hash, digits, _ := strings.Cut(entry.Name(), "-")
		size, err := strconv.ParseInt(digits, 10, 64)
		if err == nil && IsHash(hash) {
			infos = append(infos, Info{hash, size})
		}
	}
	return infos, nil
}

// Charges lists a user's uploads.
func (f *Folder) Charges(user string) ([]Charge, error) {
	infos, err := f.charged(user)
	var charges []Charge
	for _, info := range infos {
		file := f.chargeFile(accountOf(user), info)
		job, readErr := os.ReadFile(file)
		stat, statErr := os.Stat(file)
		if readErr == nil && statErr == nil { // Otherwise it has just been collected.
			charges = append(charges, Charge{info, string(job), stat.ModTime()})
		}
	}
	return charges, err
}

// NoteUse records that a job has taken an upload or, given no job, that one is about to.
// It does nothing if the user is not charged for the upload.
func (f *Folder) NoteUse(user string, info Info, job string) error {
	name := f.chargeFile(accountOf(user), info)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(job)
	// Release compares this time with Touch's, so both come from the same clock.
	return errors.Join(err, file.Close(), os.Chtimes(name, time.Time{}, time.Now()))
}

// Release takes an upload from a user. If no job needs it, and nobody else owns it or has asked
// for it since, it is deleted at once: the quota would otherwise not bound the disk.
func (f *Folder) Release(user string, charge Charge, needed func(hash string) bool) error {
	hash := charge.SHA256
	if err := os.RemoveAll(f.ownerFile(hash, user)); err != nil {
		return err
	}
	if err := os.RemoveAll(f.chargeFile(accountOf(user), charge.Info)); err != nil {
		return err
	}
	owners, _ := os.ReadDir(f.path(hash + ownersSuffix)) // There may be no such folder.
	_, notPublic := os.Stat(f.path(hash + publicSuffix))
	if len(owners) > 0 || notPublic == nil || needed(hash) {
		return nil
	}
	_, err := f.deleteUnlessTouched(hash, charge.Noted.Add(time.Nanosecond))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// forgetOwners ends the charges for a blob that has been deleted.
func (f *Folder) forgetOwners(info Info) error {
	dir := f.path(info.SHA256 + ownersSuffix)
	owners, _ := os.ReadDir(dir) // Only uploads have any.
	var err error
	for _, owner := range owners {
		err = errors.Join(err, os.RemoveAll(f.chargeFile(owner.Name(), info)))
	}
	return errors.Join(err, os.RemoveAll(dir))
}
