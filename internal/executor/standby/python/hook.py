"""The start of each Python of a task with warm restarts. The Go package's comment has the whole picture.

These modules run on the job's own Python, from 3.6 on. They leave sys.modules as they found it, and
import only what has no Python code, so that a script can neither see nor replace anything of theirs.
"""

import os
import sys

STANDBY_VARIABLE = "HEDDLE_STANDBY"


def load(name: str) -> object:
    path, known, here = sys.path[:], set(sys.modules), os.path.dirname(__file__)
    library = os.path.dirname(os.__file__)
    sys.path[:] = [here] + [entry for entry in path if entry == library or entry.endswith("lib-dynload")]
    is_barred, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        return __import__(name).main
    finally:
        sys.dont_write_bytecode = is_barred
        sys.path[:] = path
        sys.path_importer_cache.pop(here, None)
        for added in set(sys.modules) - known:
            del sys.modules[added]


def start() -> None:
    is_standby = STANDBY_VARIABLE in os.environ
    try:
        main = load("heddle_standby" if is_standby else "heddle_front")
    except Exception:
        return  # This Python lacks something, and starts cold.
    # The hook is named after the executor's socket.
    main("\0" + __name__)  # type: ignore[operator]
    if is_standby:
        for hook in globals()["EARLIER_HOOKS"]:
            hook.get("start_anew", lambda: None)()


start()
