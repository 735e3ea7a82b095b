"""Fabric starts a second rank, and both must have had SIGTERM before they save."""

import os
import pathlib
import signal
import time

import lightning as L

scratch, signals = pathlib.Path(os.environ["SCRATCH"]), []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
fabric = L.Fabric(accelerator="cpu", devices=2)
fabric.launch()
fabric.barrier()
(scratch / "training").write_text("\n")
while not signals:
    time.sleep(0.05)
counts = fabric.all_gather(len(signals)).tolist()
if fabric.is_global_zero:
    (scratch / "checkpoint").write_text(f"after {counts} signals\n")
