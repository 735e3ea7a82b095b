"""Run Heddle's hooks, then the sitecustomize that this one hides. The Go package's comment says how.

Any Python may import this, so it keeps to the syntax of Python 2.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable  # noqa: F401

HERE = os.path.dirname(__file__)
# For each module, the paths of its functions that hooks watch, with the watchers.
WATCHED = {}  # type: dict[str, list[tuple[str, Callable]]]


def watch(table):
    # type: (dict[str, dict[str, Callable]]) -> None
    """Have functions call a watcher in their place, which gets the original and then its arguments."""
    if table and not WATCHED:
        sys.meta_path.insert(0, Finder())
    for module, watchers in table.items():
        WATCHED.setdefault(module, []).extend(watchers.items())


def wrap(module, path, watcher):
    # type: (Any, str, Callable) -> None
    import functools

    owner_name, _, name = path.rpartition(".")
    owner = getattr(module, owner_name, None) if owner_name else module
    original = getattr(owner, name, None)
    if original is not None:  # Another release may have another name for it.
        setattr(owner, name, functools.wraps(original)(lambda *args, **named: watcher(original, *args, **named)))


class Finder:
    """Lets the other finders find a watched module, and wraps its functions once it has loaded."""

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in WATCHED:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)  # type: Any
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_wrap(module):
                # type: (Any) -> None
                load(module)
                for function, watcher in WATCHED.get(module.__name__, ()):
                    wrap(module, function, watcher)

            spec.loader.exec_module = load_and_wrap
        return spec


def run_hooks():
    # type: () -> None
    # The import system's own module is loaded already, which importlib is not.
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    hooks = []  # type: list[dict[str, object]]
    for name in os.environ.get("HEDDLE_PYTHON_HOOKS", "").split():
        path = os.path.join(HERE, name + ".py")
        if os.path.exists(path):
            hooks.append({"__name__": name, "__file__": path, "watch": watch, "EARLIER_HOOKS": hooks[:]})
            # The folder is Heddle's own, and compiling would slow each start.
            is_barred, sys.dont_write_bytecode = sys.dont_write_bytecode, False
            code = loader(name, path).get_code(name)
            sys.dont_write_bytecode = is_barred
            exec(code, hooks[-1])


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
