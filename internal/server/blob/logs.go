package blob

import "path/filepath"

// LogsDir returns the folder of the kept logs. Collect never touches them.
func (f *Folder) LogsDir() string { return filepath.Join(f.dir, "logs") }

// CheckRoom refuses a write that would take the disk's last free space.
func (f *Folder) CheckRoom(bytes int64) error { return f.checkRoom(bytes, f.promised.Load()) }
