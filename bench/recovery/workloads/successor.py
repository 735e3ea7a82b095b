"""A rank of the sketch: it imports all that its predecessor had, waits for a port, and runs the script.

It makes none of the checks that would keep a script's result the same, so it shows the least that a restart can cost.
"""

import contextlib
import importlib
import os
import runpy
import signal
import sys
from pathlib import Path


def main() -> None:
    listing, script = Path(sys.argv[1]), sys.argv[2]

    def list_modules(*_: object) -> None:
        unfinished = listing.with_suffix(".new")
        unfinished.write_text("\n".join(list(sys.modules)))
        unfinished.replace(listing)

    signal.signal(signal.SIGUSR1, list_modules)
    for name in listing.read_text().split() if listing.exists() else []:
        with contextlib.suppress(Exception):  # Some are made by others, and cannot be imported by name.
            importlib.import_module(name)
    listing.with_name(f"ready-{os.getpid()}").touch()
    os.environ["MASTER_PORT"] = input()
    sys.argv = sys.argv[2:]
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
