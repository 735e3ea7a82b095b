"""A standby. It has the script's own command line, and waits within Python's start, before the script is read.

So when it returns from here, Python itself runs the script, with its usual __main__, tracebacks and exit.
"""

import _io
import _signal
import _socket
import atexit
import fcntl
import gc
import os
import resource
import select
import sys
import time

import heddle_process as process
from heddle_patches import Snapshot
from heddle_preamble import CONDITION, USE, Source, doubts_before
from heddle_preload import Preloader, release_readers
from heddle_process import ARGUMENTS, FOLDER, PATH, apply, changes, current_state, entries_of, origin_of, signature
from heddle_record import Recorder
from heddle_reveal import Revealer, start_over
from heddle_step import PLACE_VARIABLES, RUN_VARIABLES, Step, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from heddle_process import State

STANDBY_VARIABLE = "HEDDLE_STANDBY"
# The standby's own descriptors are above those that a command passes to its Python.
FIRST_OWN_FD = 300
# How often a waiting standby looks whether packages have been installed or removed.
CHECK_PERIOD = 10
# Two types of file, as stat gives them.
FILE, PIPE = 0o100000, 0o010000
# The interpreter, the C library and the dynamic linker read these as they start.
START_VARIABLES = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "GLIBC_", "HOME")


def main(address: str) -> None:
    """Returns only if this process is to run the script."""
    executor = process.Line(address, None)
    executor.socket = _socket.socket(fileno=move_up(executor.socket.detach()))
    try:
        Standby(address, executor).serve()
    except BaseException as error:
        leave(executor, "failed", f"a standby failed with {error!r}")


def move_up(fd: int) -> int:
    moved = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_OWN_FD)
    os.close(fd)
    return moved


def leave(executor: process.Line, word: str, text: str) -> "NoReturn":
    try:
        executor.send(word, text)
    finally:
        os._exit(1)


class Standby:
    def __init__(self, address: str, executor: process.Line) -> None:
        self.address, self.executor = address, executor
        self.began = time.time()
        self.line = process.command_line()
        process.overwrite("cmdline", ["standby", *self.line[:1]])
        self.had_arguments = hasattr(sys, "argv")
        head = self.line[: len(self.line) - len(getattr(sys, "argv", [""])) + 1]
        self.command = head[-1] if head[-2] == "-c" else ""
        if not self.had_arguments:
            sys.argv = []
        # Its value only reserves room for the environment that /proc will show. Setting the others
        # again moves them out of that room.
        del os.environ[STANDBY_VARIABLE]
        os.environ.update(dict(os.environ))
        self.launch = current_state()
        self.ignored = process.ignored_signals()
        self.limits = [resource.getrlimit(limit) for limit in process.LIMITS]
        self.circumstances = process.circumstances()
        self.installed = self.list_installed()

        executor.send("standby")
        _, text, outputs = executor.receive()
        self.journal, manner, modules, variables = text.split("\n")
        self.left_out = set(modules.split("\t"))
        changing = set(filter(None, variables.split("\t"))) | RUN_VARIABLES
        if "roving" in manner:
            changing |= PLACE_VARIABLES
        rest = Rest(executor) if "polite" in manner else lambda: None
        self.preloader = Preloader(changing, [move_up(fd) for fd in outputs], self.leave_out, rest)

        # How much of the journal is done, and whether its last outer import was left out.
        self.position, self.in_left_out = 0, False
        self.steps: list[Step] = []
        self.sources: dict[str, Source] = {}
        self.noted: set[str] = set()
        # The files that the imports have read or looked for, with their signatures.
        self.files: dict[str, object] = {}

    def serve(self) -> None:
        while True:
            self.catch_up()
            while not select.select([self.executor.socket], [], [], CHECK_PERIOD)[0]:
                if self.list_installed() != self.installed:
                    leave(self.executor, "stale", "packages were installed or removed")
            word, text, fds = self.executor.receive()
            if word == "offer":
                return self.consider(eval(text), [move_up(fd) for fd in fds])
            if word != "more":
                os._exit(1)

    def leave_out(self, names: "list[str]", reason: str) -> None:
        leave(self.executor, "leave", " ".join(names) + "\t" + reason)

    def list_installed(self) -> "list[set[str]]":
        folders = [folder for folder in self.launch[PATH] if origin_of(os.path.join(folder, "x")) == "package"]
        return [set(entries_of(folder)) - {"__pycache__"} for folder in folders]

    def catch_up(self) -> None:
        """Follow the journal to its end, or until the executor has news."""
        done = len(self.steps)
        for line in process.read(self.journal)[self.position :].split(b"\n")[:-1]:
            if select.select([self.executor.socket], [], [], 0)[0]:
                break
            kind, *entry = eval(line)
            getattr(self, "follow_" + kind)(*entry)
            self.position += len(line) + 1
        else:
            settle_garbage()
        release_readers(self.steps[done:])
        self.executor.send("ready", f"{self.position} {sum(bool(step.packages) for step in self.steps)}")

    def follow_cpus(self, cpus: "list[int]") -> None:
        if set(cpus) < os.sched_getaffinity(0):
            os.sched_setaffinity(0, cpus)
            self.circumstances = process.circumstances()

    def follow_own(self, path: str, outline: int) -> None:
        self.noted.add(path)
        self.sources[path] = Source(path, self.command)
        if self.sources[path].outline != outline:
            leave(self.executor, "failed", edited(path))

    def follow_package(self, name: str, outer: bool, changed: "State", site: "dict[str, int]") -> None:
        self.noted.add(name)
        parts = name.split(".")
        is_left_out = any(".".join(parts[:length]) in self.left_out for length in range(1, len(parts) + 1))
        if outer:
            self.in_left_out = is_left_out
        if is_left_out or name in sys.modules or not outer and not self.in_left_out:
            return
        if not os.path.isdir(changed.get(FOLDER, "/")):
            del changed[FOLDER]
        apply(changes(current_state(), {**self.launch, **changed}))
        step = Step(name, site, list(self.sources), current_state())
        self.load(step)
        # A file's signature is taken after it was read, so one that changed in between would pass for current.
        recent = (file for file, known in step.files.items() if isinstance(known, tuple) and self.is_recent(known[2]))
        file = next((file for file in recent if origin_of(file) == "package"), None)
        if file:
            leave(self.executor, "stale", f"{file} has changed")
        doubt = self.doubt(step)
        if doubt:
            self.leave_out([name], doubt)
        self.files = {**step.files, **self.files}
        self.steps.append(step)

    follow_library = follow_package

    def load(self, step: Step) -> None:
        """A patch to another library is there from the script's start. That does no harm only if the script
        is sure to make the import, and has not used what is patched until then."""
        doubts = self.doubts(step)
        used = {name for kind, name in doubts if kind == USE}
        files = (str(namespace(sys.modules.get(name)).get("__file__")) for name in used)
        may_show = (CONDITION, "") in doubts or any(origin_of(file) == "package" for file in files)
        library = step.name.partition(".")[0]
        is_lazy_part = library in sys.modules and not step.is_by_script()
        snapshot = Snapshot(library) if (may_show or used) and not is_lazy_part else None
        self.preloader.load(step)
        for name in snapshot.patched() if snapshot and step.packages else ():
            if may_show or name.partition(".")[0] in used:
                self.leave_out([step.name], f"it changes {name} when imported, which the script may use first")

    def is_recent(self, nanoseconds: int) -> bool:
        return self.began < nanoseconds / 1e9 <= time.time()

    def doubt(self, step: Step) -> "str | None":
        doubts = self.doubts(step)
        # A library has thousands of files, and a script that has only imported so far has not upgraded it.
        step.open_to_change = [file for file in step.files if doubts or origin_of(file) == "own"]
        return step.doubt(doubts)

    def doubts(self, step: Step) -> "set[tuple[str, str]]":
        return doubts_before(step.site, {path: self.sources[path] for path in step.own_files})

    def consider(self, place: "dict[str, Any]", fds: "list[int]") -> None:
        apply(changes(current_state(), self.launch))
        os.chdir(place["launch"][FOLDER])
        sys.path_importer_cache.clear()
        objection = self.other_start(place, fds) or self.other_code() or self.other_needs(place, fds)
        if objection:
            leave(self.executor, "refuse", objection)
        for step in reversed(self.steps):
            step.hide()
        self.take_over(place)
        self.executor.send("accept", str(self.position))
        word, journal, _ = self.executor.receive()
        if word != "go":
            os._exit(1)

        for fd, target in zip(fds, place["fds"]):
            os.dup2(fd, target)
        for fd in fds + self.preloader.outputs:
            os.close(fd)
        self.executor.socket.close()
        renew_streams()
        place["offsets"] = {fd: os.lseek(fd, 0, os.SEEK_CUR) for fd in place["fds"] if input_kind(fd) == FILE}
        recorder = Recorder(journal, place["launch"], self.command)
        recorder.noted = self.noted
        sys.meta_path.insert(0, Revealer(self.steps, recorder, lambda *why: start_over(self.address, place, *why)))
        _signal.pthread_sigmask(_signal.SIG_SETMASK, place["blocked"])

    def other_start(self, place: "dict[str, Any]", fds: "list[int]") -> "str | None":
        """How the Python that the command has started differs from this one, in a way that matters."""
        for name, value in place["circumstances"].items():
            if self.circumstances[name] != value:
                return f"the command gives Python another {name} than its standby has"
        if len(fds) != len(place["fds"]) or not {0, 1, 2} <= set(place["fds"]):
            return "the command gives Python too few or too many open files"
        taken = set(process.descriptors()) & set(place["fds"]) - {0, 1, 2}
        if taken:
            return f"the command gives Python the descriptor {min(taken)}, which its standby uses"
        changed = changes(self.launch, place["launch"])
        fixed = [name for name in changed if name.startswith(START_VARIABLES) or name == PATH]
        if not self.had_arguments and place["line"] != self.line:
            fixed.append(ARGUMENTS)
        if fixed:
            return f"{min(fixed).lstrip('=')} has changed"
        for step in self.steps:
            read = step.first_read(changed)
            if read:
                self.executor.send("changing", read)
                return f"{read.lstrip('=')} has changed, which {step.name} reads when imported"
        return None

    def other_code(self) -> "str | None":
        """What has changed in the files, in a way that matters."""
        if self.list_installed() != self.installed:
            return "packages were installed or removed"
        for file, known in self.files.items():
            if signature(file) != known:
                return f"{file} has changed"
        listings: dict[str, set[str]] = {}
        for step in self.steps:
            name = step.shadowed(step.before[PATH], listings)
            if name:
                return f"there is a new module {name}, which {step.name} imports"
        edits = [path for path, source in self.sources.items() if source.signature != signature(path)]
        for path in edits:
            outline = self.sources[path].outline
            self.sources[path] = Source(path, self.command)
            if self.sources[path].outline != outline:
                return edited(path)
        return edited(edits[0]) if edits and any(map(self.doubt, self.steps)) else None

    def other_needs(self, place: "dict[str, Any]", fds: "list[int]") -> "str | None":
        """What the script may do that only the Python that the command has started can."""
        grouping = [path for path, source in self.sources.items() if source.uses_groups]
        if grouping and not place["leads_session"]:
            return f"{os.path.basename(grouping[0])} uses its process group, which it shares with the command"
        if PIPE in map(input_kind, fds) and any(step.is_native() for step in self.steps):
            return "the script reads a pipe, so it could not start again if a preloaded package would not do"
        return None

    def take_over(self, place: "dict[str, Any]") -> None:
        """Become like the Python that the command has started."""
        for name in list(os.environ):  # So that they come in the same order.
            del os.environ[name]
        apply(place["launch"])
        if hasattr(sys, "orig_argv"):
            sys.orig_argv[:] = place["line"]
        os.umask(place["umask"])
        # An import may have raised a limit, as it would in a cold start.
        for limit, own, wanted in zip(process.LIMITS, self.limits, place["limits"]):
            if own != wanted:
                resource.setrlimit(limit, wanted)
        for number in set(self.ignored) ^ set(place["ignored"]):
            _signal.signal(number, _signal.SIG_IGN if number in place["ignored"] else _signal.SIG_DFL)
        process.overwrite("cmdline", place["line"])
        process.overwrite("environ", place["environ"])
        try:
            with open("/proc/self/comm", "wb", 0) as comm:
                comm.write(place["name"])
        except OSError:
            pass  # Only the display is wrong.
        if place["parent"] != os.getppid():
            claim_parent(place["parent"])


def input_kind(fd: int) -> int:
    """The type of a file that is open only for reading, or 0."""
    is_input = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    return os.fstat(fd).st_mode & 0o170000 if is_input else 0


def renew_streams() -> None:
    """They remember whether their old files could seek, and where. The objects stay, since packages hold them."""
    streams: Any = (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    for fd, stream in enumerate(streams):
        buffer = stream.buffer
        raw = _io.FileIO(fd, "wb" if fd else "rb", closefd=False)
        raw.name = stream.name
        if isinstance(buffer, _io.FileIO):
            buffer = raw
        else:
            buffer.__init__(raw, raw._blksize)  # type: ignore[attr-defined]
        is_direct = getattr(stream, "write_through", buffer is raw)
        stream.__init__(buffer, stream.encoding, stream.errors, "\n", stream.line_buffering, is_direct)


def settle_garbage() -> None:
    """A full collection, which many a script's start sets off, would take longer than all of a warm restart.
    So the preloaded objects are left out of collections, until Python exits."""
    gc.collect()
    if hasattr(gc, "freeze"):  # From 3.7 on.
        gc.freeze()
        atexit.unregister(gc.unfreeze)
        atexit.register(gc.unfreeze)


def edited(path: str) -> str:
    return f"an edit of {os.path.basename(path)} has changed its imports, or what comes before them"


def claim_parent(parent: int) -> None:
    """The kernel knows the keeper as this process's parent. A script that signals its launcher must reach that."""
    pid, original = os.getpid(), os.getppid
    os.getppid = lambda: parent if os.getpid() == pid and os.path.exists(f"/proc/{parent}") else original()


class Rest:
    """For a standby whose priority cannot be lowered for a while only: it steps aside when the CPUs are contended."""

    def __init__(self, executor: process.Line) -> None:
        self.executor = executor
        self.ran = self.waited = 0

    def __call__(self) -> None:
        ran, waited = map(int, (process.read("/proc/self/schedstat") or b"0 0").split()[:2])
        seconds = 4 * min(ran - self.ran, waited - self.waited) / 1e9
        self.ran, self.waited = ran, waited
        select.select([self.executor.socket], [], [], seconds)
