"""Run Heddle's hooks, then the sitecustomize that this one hides. The Go package's comment says how.

Any Python may import this, so it keeps to the syntax of Python 2.
"""

import os
import sys

HERE = os.path.dirname(__file__)


def run_hooks():
    # type: () -> None
    # The import system's own module is loaded already, which importlib is not.
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    hooks = []  # type: list[dict[str, object]]
    for name in os.environ.get("HEDDLE_PYTHON_HOOKS", "").split():
        path = os.path.join(HERE, name + ".py")
        if os.path.exists(path):
            hooks.append({"__name__": name, "__file__": path, "EARLIER_HOOKS": hooks[:]})
            exec(loader(name, path).get_code(name), hooks[-1])


def hand_over():
    # type: () -> None
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [entry for entry in sys.path if entry != HERE]
try:
    if sys.hexversion >= 0x03060000:
        run_hooks()
finally:
    # A standby has the script's command line. It must not run that unless its hook has said so.
    if "HEDDLE_STANDBY" in os.environ:
        os._exit(1)
    hand_over()
