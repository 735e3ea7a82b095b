"""Keeping a standby's imports from changing files, which the running job may be using."""

import os
import sys

from heddle_process import current_folder, environ, stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# Python's audit events that change a file, each with the positions of the paths that it changes.
EVENTS = {
    **dict.fromkeys(("open", "os.mkdir", "os.remove", "os.rmdir", "os.truncate", "os.chmod", "os.chown"), (0,)),
    **dict.fromkeys(("os.utime", "fcntl.flock", "fcntl.lockf", "sqlite3.connect"), (0,)),
    **{"os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,)},
}
# Before 3.8 there are no such events, and the functions are wrapped. These have another name than their event.
ALIASES = {"os.unlink": "os.remove", "os.replace": "os.rename", "os.open": "open", "io.open": "open"}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
NO_FILES = ("/dev/null", ":memory:", "")


class WriteGuard:
    """It calls refuse before any change but to bytecode, to new temporary files, and by making a cache's folder."""

    def __init__(self, refuse: "Callable", needs_folder: "Callable") -> None:
        self.refuse, self.needs_folder = refuse, needs_folder
        # The events that are checked now. An audit hook stays for good, so it must cost little afterwards.
        self.events: set[str] = set()
        # What tempfile has made for this process alone.
        self.private: list[str] = []
        if hasattr(sys, "addaudithook"):
            events, check = self.events, self.check
            sys.addaudithook(lambda event, arguments: event in events and check(event, arguments))

    def start(self, patch: "Callable") -> None:
        """It is called again whenever a module has loaded."""
        self.events.update(EVENTS)
        if hasattr(sys, "addaudithook"):
            return
        for name, event in {**dict(zip(EVENTS, EVENTS)), **ALIASES}.items():
            module, _, function = name.rpartition(".")
            owner = sys.modules.get(module or "builtins")
            if hasattr(owner, function) and type(getattr(owner, function)) is not Checked:
                patch(owner, function, Checked(getattr(owner, function), event, self))

    def stop(self) -> None:
        self.events.clear()

    def is_private(self, path: str) -> bool:
        return any((path + "/").startswith(own + "/") for own in self.private)

    def check(self, event: str, arguments: "Any") -> None:
        if event == "open" and (isinstance(arguments[0], int) or not is_writing(arguments[1:])):
            return
        callers = calling_modules()
        if callers[0].endswith(("_bootstrap_external", "_importlib_external")):
            return
        for given in (arguments[position] for position in EVENTS[event] if position < len(arguments)):
            path = path_of(given)
            # rmtree names the entries within a folder that it has open.
            if path in NO_FILES or self.is_private(path) or callers[0] == "shutil" and self.is_clearing():
                continue
            if event == "os.mkdir" and exists(path):
                self.needs_folder(path)
            elif "tempfile" in callers[:2] and is_temporary(path) and event in ("open", "os.mkdir"):
                if not exists(path):  # For a file without a name, it opens the folder.
                    self.private.append(path)
            elif event == "os.mkdir" and is_cache(path):
                self.needs_folder(path)
            else:
                self.refuse(f"it {'locks' if 'lock' in event else 'writes to'} {path} when imported")

    def is_clearing(self) -> bool:
        frame: Any = sys._getframe()
        while frame is not None and frame.f_code.co_name != "rmtree":
            frame = frame.f_back
        return frame is not None and self.is_private(path_of(frame.f_locals["path"]))


class Checked:
    """A function that has no audit event. Like the original, it does not become a method in a class."""

    def __init__(self, original: "Callable", event: str, guard: WriteGuard) -> None:
        self.original, self.event, self.guard = original, event, guard

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.original, name)

    def __call__(self, *arguments: "Any", **named: "Any") -> "Any":
        given = [
            *arguments,
            *(named[name] for name in ("file", "path", "src", "dst", "mode", "flags") if name in named),
        ]
        if self.event in self.guard.events and given:
            self.guard.check(self.event, given[:2])
        return self.original(*arguments, **named)


def is_writing(manner: "Any") -> bool:
    """The manner of opening has a mode, flags or both."""
    return any(part & WRITING if isinstance(part, int) else set(part or "") & set("wax+") for part in manner)


def calling_modules() -> "list[str]":
    names = []
    frame: Any = sys._getframe()
    while frame is not None:
        names.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    return [name for name in names if not name.startswith("heddle_")] or [""]


def path_of(file: "Any") -> str:
    file = file.fileno() if hasattr(file, "fileno") else file
    if isinstance(file, int):
        return os.readlink(f"/proc/self/fd/{file}")
    path = os.fsdecode(file)
    return path if path in NO_FILES else os.path.normpath(os.path.join(current_folder(), path))


def exists(path: str) -> bool:
    try:
        return bool(stat(path))
    except OSError:
        return False


def folders_in(*variables: bytes) -> "list[str]":
    return [path_of(environ._data[name]) for name in variables if environ._data.get(name)]


def temporary_folders() -> "list[str]":
    return folders_in(b"TMPDIR", b"TEMP", b"TMP") + ["/tmp", "/var/tmp"]


def is_temporary(path: str) -> bool:
    return path in temporary_folders() or os.path.dirname(path) in temporary_folders()


def is_cache(path: str) -> bool:
    named = any(path.startswith(folder + "/") for folder in folders_in(b"XDG_CACHE_HOME"))
    return named or is_temporary(path) or "/.cache/" in path + "/"
