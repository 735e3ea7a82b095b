"""The journal of a running Python's imports, from which its standby works. Each line is a tuple:

("cpus", [number])                       the CPUs that it started on
("own", path, outline)                   a file of the user's is running
("package", name, outer, changed, site)  an installed module is imported, with the state so changed since the start
("library", name, outer, changed, site)  the same for Python's own library
"""

import os
import sys

from heddle_process import FOLDER, changes, current_state, open_file, origin_of, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from heddle_process import State

# COMMAND stands for the file of `python -c`.
COMMAND = "<string>"
HOOKS = os.path.dirname(__file__)
SETTING_WORDS = (b"environ", b"putenv", b"sys.path")


def is_import(line: bytes) -> bool:
    return line.lstrip().startswith((b"import ", b"from "))


def outline(source: bytes) -> int:
    """A digest of the lines that decide what a file imports, and under which variables and paths."""
    lines = [line for line in source.splitlines() if is_import(line) or any(word in line for word in SETTING_WORDS)]
    return int.from_bytes(b"\n".join(lines), "big") % (2**127 - 1)


def is_real_import(caller: "Any") -> bool:
    """Whether a finder's caller will load the module, as importlib.util.find_spec and other finders will not."""
    return caller.f_code.co_name == "_find_spec" and caller.f_back.f_code.co_name == "_find_and_load_unlocked"


def locate(name: str, path: "Any") -> "tuple[str, str | None]":
    """The origin and the file of what an import would load. The origin is empty if it would fail."""
    origins = {origin_of(os.path.join(folder, "x")) for folder in path or ()}
    if origins and "own" not in origins:
        return origins.pop(), None
    others = (finder for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
    spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
    if spec is None:
        return "", None
    if spec.has_location and spec.origin:
        return origin_of(spec.origin), spec.origin
    origins = {origin_of(os.path.join(folder, "x")) for folder in spec.submodule_search_locations or ()}
    if origins and spec.origin != "frozen":
        return "own" if origins == {"own"} else "package", None
    return "library", None


class Recorder:
    """A finder that finds nothing, and notes what is looked for."""

    def __init__(self, journal: str, launch: "State", command: str) -> None:
        self.journal, self.launch, self.command = journal, launch, command
        self.pid = os.getpid()
        self.noted: set[str] = set()
        # For each file of the user's, the numbers of its lines that import.
        self.import_lines: dict[str, list[int]] = {}

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        self.observe(name, path, sys._getframe(1))

    def observe(self, name: str, path: "Any", caller: "Any") -> None:
        try:
            if os.getpid() == self.pid and name not in self.noted and is_real_import(caller):
                self.note(name, path, caller)
        except Exception:
            pass  # The next standby does without this module.

    def note(self, name: str, path: "Any", frame: "Any") -> None:
        """An import is outer unless it is part of an installed module's own. A standby needs the others only in
        case it must leave that module out, and then only those of other packages."""
        frames = []
        while frame is not None:
            frames.append(frame)
            frame = frame.f_back
        importer: Any = next((frame.f_globals for frame in frames if frame.f_code.co_name == "<module>"), {})
        parent = importer.get("__name__", "__main__")
        outer = parent == "__main__" or origin_of(importer.get("__file__") or "") == "own"
        if not outer and parent.partition(".")[0] == name.partition(".")[0]:
            return
        origin, file = locate(name, path)
        if origin == "own" and file:
            self.note_file(os.path.abspath(file))
        elif origin == "package" or origin == "library" and outer:
            self.noted.add(name)
            self.write(origin, name, outer, changes(self.launch, current_state()), self.site(frames))

    def site(self, frames: "list[Any]") -> "dict[str, int]":
        """The user's files that are stopped at an import statement, each with the count of those before it.
        Unlike a line's number, that outlasts any edit that keeps the outline. A count of -1 is for any other place."""
        site: dict[str, int] = {}
        for frame in frames:
            file = frame.f_code.co_filename
            is_command = file == COMMAND and self.command and frame.f_globals.get("__name__") == "__main__"
            if not is_command and (file.startswith(("<", HOOKS)) or origin_of(file) != "own"):
                continue
            file = file if is_command else os.path.normpath(os.path.join(self.launch[FOLDER], file))
            lines = self.note_file(file)
            site.setdefault(file, lines.index(frame.f_lineno) if frame.f_lineno in lines else -1)
        return site

    def note_file(self, file: str) -> "list[int]":
        if file not in self.import_lines:
            source = source_of(file, self.command)
            self.import_lines[file] = import_lines(source)
            if file not in self.noted:
                self.write("own", file, outline(source))
        return self.import_lines[file]

    def write(self, *entry: object) -> None:
        # The file is not kept open, since scripts count on the numbers of their descriptors, or close them all.
        with open_file(self.journal, "ab", 0) as journal:
            journal.write(repr(entry).encode() + b"\n")


def source_of(file: str, command: str) -> bytes:
    return os.fsencode(command) if file == COMMAND else read(file)


def import_lines(source: bytes) -> "list[int]":
    return [number for number, line in enumerate(source.splitlines(), 1) if is_import(line)]
