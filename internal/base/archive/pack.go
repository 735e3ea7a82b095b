package archive

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
)

// PackOptions say what Pack takes.
type PackOptions struct {
	Limits Limits
	// Skip, unless nil, leaves out a file, a link or a whole folder. It sees a folder
	// before its content. It sees a link that leaves dir twice: as the link, and
	// then as what the link leads to.
	Skip func(Item) (bool, error)
	// Note, unless nil, is told of each link that does not arrive as it is here.
	Note func(message string)
}

// Item is a file, folder or link that may be packed.
type Item struct {
	// Name is its name in the archive, with forward slashes.
	Name string
	// Path is where it is on this machine. No folder on the way is a link.
	Path  string
	IsDir bool
}

// Pack writes the content of dir as a gzipped tar. The bytes depend only on
// names, content, link targets and executable bits, so an unchanged folder keeps
// its hash. Sockets, pipes and devices are left out.
//
// A link within dir stays a link, and is made relative. One that leaves dir is
// packed as its content, or gives ErrLink. That, and a folder over the limits,
// is refused before anything is written.
func Pack(w io.Writer, dir string, options PackOptions) error {
	members, err := listEntries(dir, options)
	if err != nil {
		return fmt.Errorf("pack %s: %w", dir, err)
	}
	compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	writer := tar.NewWriter(compressor)
	for _, member := range members {
		if err := packEntry(writer, member.path, member.header); err != nil {
			return fmt.Errorf("pack %s: %w", member.path, err)
		}
	}
	return errors.Join(writer.Close(), compressor.Close())
}

func packEntry(writer *tar.Writer, path string, header *tar.Header) error {
	if err := writer.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(writer, file, header.Size)
	if errors.Is(err, io.EOF) {
		return errors.New("the file shrank while it was read")
	}
	return err
}
