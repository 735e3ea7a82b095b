package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/base/pace"
)

// probeOutputs reads back what the trial job has written.
func (c *checker) probeOutputs(ctx context.Context, name, outputDir string) {
	if err := c.readProbeOutput(ctx, name); err != nil {
		c.warn("outputs", "the trial job's file in %s cannot be downloaded: %v", outputDir, err).
			fix("Mount --output-root on every server and let its account read there, or leave that setting out.")
		return
	}
	c.ok("outputs", "a file that the trial job wrote in HEDDLE_OUTPUT_DIR can be downloaded")
}

func (c *checker) readProbeOutput(ctx context.Context, name string) error {
	content, err := c.Server.OpenOutput(ctx, name, "probe-0.txt", client.OutputOptions{})
	if err != nil {
		return err
	}
	defer content.Close()
	text, err := io.ReadAll(content)
	if err == nil && string(text) != probeText {
		return fmt.Errorf("it reads %.100q", text)
	}
	return err
}

// removeProbe deletes the trial job and, once it has ended, its outputs.
func (c *checker) removeProbe(ctx context.Context, name string) error {
	if err := c.Server.Delete(ctx, name); err != nil {
		return err
	}
	for {
		_, err := c.Server.DeleteOutputs(ctx, name)
		if errors.Is(err, client.ErrNotFound) {
			return nil
		}
		if !errors.Is(err, client.ErrConflict) || pace.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}
