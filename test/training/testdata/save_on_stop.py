"""Save on SIGTERM as the manual advises, while reading through a DataLoader's worker.

Rank 0 saves slowly, and goes on reading meanwhile. The other ranks leave at once, with a status that makes torchrun
stop the rest.
"""

import os
import pathlib
import signal
import sys
import time

import torch

rank, scratch = os.environ["RANK"], pathlib.Path(os.environ["SCRATCH"])
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=1))
next(batches)
(scratch / f"training{rank}").write_text("\n")
while not signals:
    next(batches)
    time.sleep(0.05)
if rank != "0":
    sys.exit(143)
for _ in range(20):
    next(batches)
    time.sleep(0.05)
(scratch / "checkpoint").write_text(f"after {len(signals)} signal\n")
