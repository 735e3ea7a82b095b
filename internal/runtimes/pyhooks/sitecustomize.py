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
    for name in os.environ.get("HEDDLE_PYTHON_HOOKS", "").split():
        path = os.path.join(HERE, name + ".py")
        if os.path.exists(path):
            exec(loader(name, path).get_code(name), {"__name__": name, "__file__": path})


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
    hand_over()
