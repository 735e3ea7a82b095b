"""Finding out whether an import has patched a module that was there before it."""

import sys

from heddle_process import origin_of
from heddle_step import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFINITIONS = (type, type(namespace), type(len))


class Snapshot:
    """The names in the loaded modules and in their classes, but for those of one library."""

    def __init__(self, library: str) -> None:
        # For each: its full name, whether it is installed, its namespace, and a copy of that.
        self.spaces: list[tuple[str, bool, Any, dict[str, Any]]] = []
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in (library, "sys", "__main__"):
                continue
            space = namespace(module)
            is_installed = origin_of(str(space.get("__file__"))) == "package"
            self.spaces.append((name, is_installed, space, dict(space)))
            for key, value in list(space.items()):
                members = vars(value) if issubclass(type(value), type) else {}
                if members.get("__module__") == name:
                    self.spaces.append((f"{name}.{key}", is_installed, members, dict(members)))

    def patched(self) -> "list[str]":
        """A private name, and any in Python's own library, may be a cache. There only definitions count."""
        return [
            f"{owner}.{name}"
            for owner, is_installed, space, copy in self.spaces
            for name, old in copy.items()
            if space.get(name) is not old
            and (issubclass(type(old), DEFINITIONS) or is_installed and not str(name).startswith("_"))
        ]
