"""Making an import in a standby, and watching all that it reads and does."""

import _io
import _thread
import atexit
import builtins
import os
import sys

import heddle_process as process
from heddle_preamble import SETTERS
from heddle_process import ARGUMENTS, FOLDER, LISTING, changes, current_state, origin_of, signature
from heddle_record import is_real_import, locate
from heddle_step import DEBUG, GANG_VARIABLES, Step, additions, file_on_path, filters, namespace, settings
from heddle_writes import Checked, WriteGuard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, NoReturn

# The modules that go through all variables as they are imported, and the prefixes of those that they use.
SIEVES = {"tqdm.utils": ("TQDM_",), "fsspec.config": ("FSSPEC",), "ctypes.util": ("LD_", "LIBRARY_PATH")}
# The modules through which os.environ is read.
ACCESSORS = ("os", "collections.abc", "_collections_abc", __name__)
# The functions by which an import learns of a file.
READERS = [(builtins, "open"), (sys.modules.get("io", _io), "open"), (os, "getcwd")]
READERS += [(os, name) for name in ("stat", "lstat", "access", "open", "readlink", "listdir", "scandir")]
# These list each folder on the path, the job's too, but only to find what is installed.
SURVEYORS = ("importlib", "pkg_resources", "pkgutil")
REGISTER = atexit.register
UNSTORED = ("/proc/", "/sys/", "/dev/")


class Preloader:
    """It is a finder while it imports, to see what is looked for.

    give_up is called, with the modules to leave out and the reason, as soon as an import shows that it is not
    for a standby to make. It does not return: no part of an import can be undone, so another standby begins.
    """

    def __init__(self, changing: "set[str]", outputs: "list[int]", give_up: "Callable", rest: "Callable") -> None:
        self.changing, self.outputs, self.give_up, self.rest = changing, outputs, give_up, rest
        self.step = Step("", {}, [], {})
        self.busy = False
        # What has been replaced for the time of an import: the owner, the name, and the original.
        self.patches: list[tuple[Any, str, Any]] = []
        self.writes = WriteGuard(self.refuse, lambda path: self.step.files.update({path: "folder"}))

    def load(self, step: Step) -> None:
        self.step = step
        known, libraries, fds = set(sys.modules), mapped_libraries(), set(process.descriptors())
        packages = [(space, len(space)) for space in map(namespace, list(sys.modules.values())) if "__path__" in space]
        old_settings, old_filters, old_logging = settings(), filters(), root_logger()
        old_streams = streams()
        self.run(step)
        if streams() != old_streams:
            self.refuse("it changes a standard stream when imported")

        step.note_modules({name: module for name, module in list(sys.modules.items()) if name not in known})
        step.libraries = sorted(mapped_libraries() - libraries)
        step.changed = changes(step.before, current_state())
        for name, (after, change) in settings().items():
            if name in old_settings and old_settings[name][0] not in (after, None) and after is not None:
                step.settings[name] = old_settings[name][0], after, change
        if "warnings" in known:
            step.first_filters, step.last_filters = additions(old_filters, filters())
        for space, size in packages:
            added = list(space.items())[size:] if len(space) > size else ()
            step.attributes += [(space, name, value) for name, value in added if self.is_part(value)]
        for file in list(step.module_files().values()) + step.libraries:
            step.files[file] = signature(file)
        step.files = {file: known for file, known in step.files.items() if not self.writes.is_private(file)}
        # What it keeps in the temporary folder must still be there for the script.
        step.files.update({path: signature(path) for path in self.writes.private if signature(path)})
        step.note_native_reads()
        opened = {fd: os.readlink(f"/proc/self/fd/{fd}") for fd in set(process.descriptors()) - fds}
        if any(path.startswith("/dev/nvidia") for path in opened.values()):
            step.reads |= {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}  # It has started the driver, to count the GPUs.

        read = step.first_read(self.changing)
        if read:
            self.refuse(f"it reads {read.lstrip('=')} when imported")
        if FOLDER in step.changed:
            self.refuse("it changes the current folder when imported")
        if "logging" in known and root_logger() != old_logging:
            self.refuse("it configures logging when imported")
        self.check_leftovers(opened)

    def run(self, step: Step) -> None:
        kept = [os.dup(1), os.dup(2)]
        for fd, output in enumerate(self.outputs, 1):
            os.ftruncate(output, 0)
            os.lseek(output, 0, os.SEEK_SET)
            os.dup2(output, fd)
        self.watch()
        try:
            __import__(step.name)
        except BaseException:
            # The script's own import will fail likewise. What has loaded on the way stays, as it would then.
            self.writes.stop()
            for output in self.outputs:
                os.ftruncate(output, 0)
        finally:
            self.unwatch()
        for fd, stream in enumerate((sys.stdout, sys.stderr), 1):
            stream.flush()
            os.dup2(kept[fd - 1], fd)
            os.close(kept[fd - 1])
        step.output = os.pread(self.outputs[0], 1 << 20, 0), os.pread(self.outputs[1], 1 << 20, 0)

    def is_part(self, value: "Any") -> bool:
        """Whether it is one of the step's modules, or a class or function of one."""
        if issubclass(type(value), type(sys)):
            return namespace(value).get("__name__") in self.step.modules
        is_definition = issubclass(type(value), (type, type(locate)))
        return is_definition and getattr(value, "__module__", None) in self.step.modules

    def refuse(self, reason: str) -> "NoReturn":
        self.writes.stop()
        names = [self.step.name]
        frame: Any = sys._getframe()
        while frame is not None:
            file = frame.f_globals.get("__file__") or ""
            if frame.f_code.co_name == "<module>" and origin_of(file) == "package":
                names.append(frame.f_globals["__name__"])
            frame = frame.f_back
        self.give_up(names, reason)
        raise SystemExit(1)

    def check_leftovers(self, opened: "dict[int, str]") -> None:
        threading = sys.modules.get("threading")
        if _thread._count() or threading and threading.active_count() > 1:
            self.refuse("it starts a thread when imported")
        if process.read(f"/proc/self/task/{os.getpid()}/children").strip():
            self.refuse("it starts a process when imported")
        outputs = [os.fstat(output).st_ino for output in self.outputs]
        if any(os.fstat(fd).st_ino in outputs for fd in opened):
            self.refuse("it keeps a copy of its output when imported")
        if any(path.startswith("socket:") for path in opened.values()) and not has_gpu_driver():
            self.refuse("it opens a socket when imported")
        if has_gpu_driver() and has_cuda_context():
            self.refuse("it uses a GPU when imported")

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if self.busy:
            return
        self.busy = True
        try:
            self.rest()
            self.guard()
            if path is None and name not in sys.builtin_module_names:
                self.step.lookups[name] = file_on_path(name, list(sys.path))
            if is_real_import(sys._getframe(1)) and locate(name, path)[0] == "own":
                self.refuse(f"it imports {name}, which is not installed")
        finally:
            self.busy = False

    def guard(self) -> None:
        """Patch the modules that have been loaded meanwhile."""
        self.writes.start(self.patch)
        for module, holder, name, watcher in (
            ("warnings", "", "_showwarnmsg_impl", lambda _, shown: self.step.warnings.append(shown)),
            ("torch._C", "", "_cuda_init", self.use_gpu),
            ("jax._src.xla_bridge", "", "_init_backend", self.use_gpu),
            ("ctypes", "CDLL", "__getitem__", self.find_symbol),
            ("subprocess", "Popen", "__init__", self.run_program),
            ("os", "", "system", self.run_program),
            ("logging", "Logger", "isEnabledFor", self.ask_logger),
            ("logging", "Logger", "hasHandlers", self.ask_logger),
            ("atexit", "", "register", self.put_off),
            ("atexit", "", "unregister", self.put_off),
            ("os", "", "register_at_fork", self.put_off),
        ):
            owner = namespace(sys.modules.get(module)).get(holder) if holder else sys.modules.get(module)
            if owner and name in vars(owner) and not any(patch[:2] == (owner, name) for patch in self.patches):
                self.patch(owner, name, self.watched(getattr(owner, name), watcher))

    def watched(self, original: "Callable", watcher: "Callable") -> "Callable":
        # A module may keep what it has found here, and call it later.
        return lambda *args, **named: watcher(original, *args, **named) if self.patches else original(*args, **named)

    def ask_logger(self, original: "Callable", logger: object, *args: int, **named: int) -> object:
        """A question without a level is about the handlers, which count at any."""
        self.step.log_level = max(self.step.log_level, *([*args, *named.values()] or [DEBUG + 1]))
        return original(logger, *args, **named)

    def put_off(self, original: "Callable", *args: object, **named: object) -> object:
        """A handler counts only from the script's import on. But Python's library registers some once, for all."""
        frame: Any = sys._getframe(2)
        if origin_of(frame.f_globals.get("__file__") or "") == "library":
            return original(*args, **named)
        self.step.calls.append(lambda: original(*args, **named))
        return args[0] if args and original is REGISTER else None

    def note_setter(self, original: "Callable", *args: object, **named: object) -> object:
        self.step.setters.add(original.__name__)
        return original(*args, **named)

    def use_gpu(self, *_: object, **__: object) -> None:
        self.refuse("it uses a GPU when imported")

    def find_symbol(self, original: "Callable", library: object, name: object) -> object:
        if name in ("getenv", "secure_getenv"):
            self.refuse("it reads variables through the C library when imported")
        return original(library, name)

    def run_program(self, original: "Callable", *args: object, **named: object) -> object:
        words = repr([word for word in (*args, named.get("args")) if isinstance(word, (str, bytes, list, tuple))])
        for name in sorted(name for name in GANG_VARIABLES if name in words):
            self.note_read(name)
        return original(*args, **named)

    def patch(self, owner: "Any", name: str, replacement: "Any") -> None:
        self.patches.append((owner, name, getattr(owner, name)))
        setattr(owner, name, replacement)

    def watch(self) -> None:
        sys.meta_path.insert(0, self)
        # The import system calls this as soon as a module has loaded. A loader of ours would show in tracebacks.
        self.patch(sys.modules["_frozen_importlib"], "_verbose_message", lambda *_, **__: self.guard())
        for owner, name in READERS:
            self.patch(owner, name, Reader(getattr(owner, name), self))
        self.guard()
        for name, module in SETTERS.items():  # Only other libraries' calls count, and PyTorch inspects its own.
            setter = namespace(sys.modules.get(module)).get(name)
            if setter and self.step.name.partition(".")[0] != module:
                self.patch(sys.modules[module], name, self.watched(setter, self.note_setter))
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            supporting |= {getattr(os, name) for owner, name, old in self.patches if owner is os and old in supporting}
        self.patch(sys.modules["__main__"], "__class__", watched_main(self))
        for variables in (os.environ, os.environb):
            self.patch(variables, "__class__", watched_variables(type(variables), self))
        self.patch(sys, "argv", watched_arguments(self)(sys.argv))

    def unwatch(self) -> None:
        self.writes.stop()
        sys.meta_path.remove(self)
        arguments = list.copy(sys.argv)
        while self.patches:
            setattr(*self.patches.pop())
        sys.argv[:] = arguments

    def note_read(self, name: str) -> None:
        self.step.reads.add(name)
        if name in self.changing:
            self.refuse(f"it reads {name.lstrip('=')} when imported")


def caller() -> "Any":
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__") in ACCESSORS:
        frame = frame.f_back
    return frame.f_globals.get("__name__")


def watched_variables(original: "Any", preloader: Preloader) -> "Any":
    class Variables(original):
        def __getitem__(self, name: "Any") -> "Any":
            if isinstance(name, (str, bytes)) and caller() not in SIEVES:
                preloader.note_read(os.fsdecode(name))
            return original.__getitem__(self, name)

        def __iter__(self) -> "Any":
            if caller() not in SIEVES:
                preloader.refuse("it reads all variables when imported")
            preloader.step.prefixes += SIEVES[caller()]
            return original.__iter__(self)

    return Variables


def watched_main(preloader: Preloader) -> "Any":
    class Main(type(sys)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> "Any":
            # Code that goes through all modules, as inspect does, is not after the script.
            code = sys._getframe(1).f_code
            is_meant = {"__main__", name} <= {*code.co_names, *code.co_consts}
            is_meant = is_meant and origin_of(code.co_filename) == "package"
            if is_meant and (name in ("__file__", "__spec__", "__package__") or not name.startswith("__")):
                preloader.refuse(f"it reads __main__.{name} when imported")
            return super().__getattribute__(name)

    return Main


def watched_arguments(preloader: Preloader) -> "Any":
    def noting(method: str) -> "Callable":
        def call(*arguments: "Any") -> "Any":
            preloader.note_read(ARGUMENTS)
            return getattr(list, method)(*arguments)

        return call

    methods = ("__getitem__", "__iter__", "__len__", "__contains__", "__eq__", "__add__", "__repr__", "copy", "index")
    return type("list", (list,), {method: noting(method) for method in methods})


class Reader:
    """One of READERS, while it is watched. Like the original, it does not become a method in a class."""

    def __init__(self, original: "Callable", preloader: Preloader) -> None:
        self.original, self.preloader, self.step = original, preloader, preloader.step

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.original, name)

    def __call__(self, *arguments: "Any", **named: "Any") -> "Any":
        if self.preloader.patches and not self.preloader.busy and named.get("dir_fd") is None:
            self.note(*arguments, **named)
        return self.original(*arguments, **named)

    def note(self, file: "Any" = None, *_: object, **named: object) -> None:
        step = self.preloader.step
        is_listing = self.original.__name__ in ("listdir", "scandir")
        if is_listing and str(caller()).startswith(SURVEYORS):
            return
        file = file or named.get("path") or ("." if is_listing else None)
        if self.original is process.getcwd:
            step.reads.add(FOLDER)
        elif isinstance(file, (str, bytes, os.PathLike)):
            path = os.fsdecode(file)
            if not os.path.isabs(path):
                step.reads.add(FOLDER)
            path = os.path.join(process.current_folder(), path)
            path += LISTING if is_listing else ""
            if not path.startswith(UNSTORED):
                step.files.setdefault(path, signature(path))


def release_readers(steps: "list[Step]") -> None:
    """Give the originals to the modules that have copied a watched function."""
    for step in steps:
        for space in map(namespace, step.modules.values()):
            for name, value in list(space.items()):
                while type(value) in (Reader, Checked):
                    space[name] = value = value.original


def mapped_libraries() -> "set[str]":
    paths = {line.partition(b" /")[2] for line in process.read("/proc/self/maps").splitlines() if b" r-x" in line}
    return {"/" + os.fsdecode(path) for path in paths if b".so" in path and not path.endswith(b"(deleted)")}


def root_logger() -> object:
    root = getattr(sys.modules.get("logging"), "root", None)
    return root and (root.level, root.handlers[:])


def streams() -> object:
    present: Any = (sys.stdin, sys.stdout, sys.stderr)
    try:
        return [(each, each.closed, each.encoding, each.errors, each.line_buffering) for each in present]
    except (AttributeError, ValueError):  # One is of another kind, or has been taken apart.
        return present


def has_gpu_driver() -> bool:
    return "ctypes" in sys.modules and any("/libcuda.so" in library for library in mapped_libraries())


def has_cuda_context() -> bool:
    """None of these calls starts the driver. They fail if nothing else has."""
    ctypes = sys.modules["ctypes"]
    driver = ctypes.CDLL(next(library for library in mapped_libraries() if "/libcuda.so" in library))
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return False
    for device in range(count.value):
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if active.value:
            return True
    return False
