"""What a Python process is like at a given moment, and its line to the executor."""

import _signal
import _socket
import os
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # The variables, and under the three names below what else a script may change before an import.
    State = dict[str, Any]

PATH, FOLDER, ARGUMENTS = "=sys.path", "=the current folder", "=sys.argv"
# After a folder's path, it stands for the names in that folder.
LISTING = "/*"
SIGNALS = [number for number in range(1, _signal.NSIG) if number not in (_signal.SIGKILL, _signal.SIGSTOP, 32, 33)]
LIMITS = range(16)
MOST_DESCRIPTORS = 64
LONGEST_MESSAGE = 1 << 20
LIBRARY = os.path.realpath(os.path.dirname(os.__file__))

# A script or a standby may replace the public ones.
open_file, getcwd, stat, listdir = open, os.getcwd, os.stat, os.listdir
environ: "Any" = os.environ


def read(path: str) -> bytes:
    """The file's content, which is empty if it cannot be read."""
    try:
        with open_file(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def command_line() -> "list[str]":
    return os.fsdecode(read("/proc/self/cmdline")).split("\0")[:-1]


def current_folder() -> str:
    try:
        return getcwd()
    except OSError:
        return ""


def current_state() -> "State":
    state: State = {os.fsdecode(name): os.fsdecode(value) for name, value in list(environ._data.items())}
    state[PATH] = [entry for entry in sys.path if isinstance(entry, str)]
    state[FOLDER] = current_folder()
    state[ARGUMENTS] = [str(word) for word in list.copy(getattr(sys, "argv", []))]
    return state


def changes(old: "State", new: "State") -> "State":
    """What turns one state into the other. None removes a variable."""
    return {name: new.get(name) for name in list(new) + list(old) if old.get(name) != new.get(name)}


def apply(changed: "State") -> None:
    for name, value in changed.items():
        if name == PATH:
            sys.path[:] = value
        elif name == FOLDER:
            os.chdir(value)
        elif name == ARGUMENTS:
            getattr(sys, "argv", [])[:] = value
        elif value is not None:
            environ[name] = value
        elif os.fsencode(name) in environ._data:
            del environ[name]


def circumstances() -> "dict[str, object]":
    """What a process cannot take over from another, under the names by which a status calls it."""
    status = dict(line.split(b":", 1) for line in read("/proc/self/status").splitlines() if b":" in line)
    spaces = "/proc/self/ns/"
    try:
        with open_file("/proc/self/numa_maps", "rb", 0) as maps:
            placement = maps.read(64).split()[1:2]
    except OSError:
        placement = []
    return {
        "interpreter": (sys.executable, sys.version, signature("/proc/self/exe")),
        "interpreter's options": (tuple(sys.flags), sys.warnoptions[:], dict(sys._xoptions)),
        "user": [status.get(name) for name in (b"Uid", b"Gid", b"Groups", b"CapEff")],
        "sandbox or debugger": [status.get(name) for name in (b"Seccomp", b"NoNewPrivs", b"TracerPid")],
        "namespace": {name: os.readlink(spaces + name) for name in listdir(spaces) if "_for_" not in name},
        "root folder": stat("/")[1:3],
        "cgroup": read("/proc/self/cgroup"),
        "set of CPUs": sorted(os.sched_getaffinity(0)),
        "NUMA policy": placement,
        "stack limit": resource.getrlimit(resource.RLIMIT_STACK),
        # A wrapper such as timeout makes a group in order to signal it, and no other session's process can join that.
        "process group": os.getpgrp() in (os.getpid(), os.getsid(0)),
        "kind of terminal": [os.isatty(fd) for fd in range(3)],
    }


def signature(path: str) -> object:
    """It differs once the file has been replaced, written to, made or removed. A new hard link, as conda and uv
    make, changes nothing."""
    if path.endswith(LISTING):
        return set(entries_of(path[:-1])) - {"__pycache__"}
    try:
        found = stat(path)
    except (OSError, ValueError):
        return None
    return "folder" if found.st_mode & 0o170000 == 0o040000 else (found.st_ino, found.st_size, found.st_mtime_ns)


def descriptors() -> "list[int]":
    # The listing has one of its own, which is closed by now.
    return [fd for fd in map(int, listdir("/proc/self/fd")) if os.path.lexists(f"/proc/self/fd/{fd}")]


def ignored_signals() -> "list[int]":
    return [number for number in SIGNALS if _signal.getsignal(number) == _signal.SIG_IGN]


def overwrite(area: str, words: "list[str]") -> None:
    """Change what ps and /proc show as the process's "cmdline" or "environ", as far as it fits."""
    fields = read("/proc/self/stat").rpartition(b")")[2].split()
    first = {"cmdline": 45, "environ": 47}[area]
    try:
        start, end = map(int, fields[first : first + 2])
        with open_file("/proc/self/mem", "r+b", 0) as memory:
            memory.seek(start)
            memory.write(os.fsencode("\0".join(words))[: end - start - 1].ljust(end - start, b"\0"))
    except (OSError, ValueError):
        pass  # The kernel forbids it, and only the display is wrong.


folders: "dict[str, str]" = {}


def origin_of(path: str) -> str:
    """Whether a file is the "library"'s, an installed "package"'s, or the user's "own"."""
    folder = os.path.dirname(path)
    if folder not in folders:
        real = os.path.realpath(folder) + "/" if os.path.isabs(folder) else ""
        if "/site-packages/" in real or "/dist-packages/" in real:
            folders[folder] = "package"
        elif real.startswith(LIBRARY + "/") or real.endswith("/lib-dynload/"):
            folders[folder] = "library"
        else:
            folders[folder] = "package" if is_installed_apart(folder) else "own"
    return folders[folder]


def is_installed_apart(folder: str) -> bool:
    """Whether it is within a package that `pip install --target` has put on the path."""
    for root in (os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)):
        if folder.startswith(root + "/"):
            package = os.fsencode("\n" + folder[len(root) + 1 :].partition("/")[0] + "/")
            records = (f"{root}/{entry}/RECORD" for entry in entries_of(root) if entry.endswith(".dist-info"))
            if any(package in b"\n" + read(record) for record in records):
                return True
    return False


def entries_of(folder: str) -> "list[str]":
    try:
        return listdir(folder or ".")
    except OSError:
        return []


class Line:
    """A connection to the executor. A message is a word and a text, and may carry descriptors."""

    def __init__(self, address: str, patience: "float | None") -> None:
        self.socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self.socket.settimeout(patience)
        try:
            self.socket.connect(address)
        except OSError:
            self.socket.close()
            raise

    def send(self, word: str, text: str = "", fds: "list[int] | None" = None) -> None:
        packed = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds or ())
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if fds else []
        self.socket.sendmsg([os.fsencode(word + " " + text)], rights)

    def receive(self) -> "tuple[str, str, list[int]]":
        """The word is empty once the executor has hung up."""
        message, rights, _, _ = self.socket.recvmsg(LONGEST_MESSAGE, _socket.CMSG_SPACE(4 * MOST_DESCRIPTORS))
        packed = b"".join(data for _, _, data in rights)
        word, _, text = os.fsdecode(message).partition(" ")
        return word, text, [int.from_bytes(packed[i : i + 4], sys.byteorder) for i in range(0, len(packed), 4)]
