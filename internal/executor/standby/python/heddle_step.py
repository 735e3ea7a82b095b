"""One outer import that a standby has made ahead of the script: what it rests on, and what it did."""

import _signal
import gc
import os
import sys

import heddle_preamble as preamble
from heddle_native import find_words
from heddle_process import ARGUMENTS, FOLDER, PATH, SIGNALS, apply, entries_of, origin_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from heddle_preamble import Doubt
    from heddle_process import State

# The variables that differ in each run, and those that tell a task's place in its gang.
RUN_VARIABLES = {"HEDDLE_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_ERROR_FILE"}
PLACE_VARIABLES = {
    *("RANK", "WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE", "ROLE_RANK", "ROLE_WORLD_SIZE", "NODE_RANK"),
    *("HEDDLE_RANK", "HEDDLE_WORLD_SIZE", "TASK_INDEX", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"),
    *("TF_CONFIG", "JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID"),
    *("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "HEDDLE_OUTPUT_DIR", "ATTEMPT_ID", "CONTAINER_PORTS"),
    *("PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_RDZV_ENDPOINT", "PET_RDZV_ID", "PET_NNODES", "PET_NODE_RANK"),
    *("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"),
}
GANG_VARIABLES = RUN_VARIABLES | PLACE_VARIABLES
# The native code of these names the gang's variables, but does not read them as it loads. Most do so when they join
# a world. Triton only has the registers CTARANK and NCTARANK, with whose ends a linker might have merged a RANK.
NOT_READERS = ("torch", "jaxlib", "tensorflow", "triton")
# A large library takes long to search, and knows nothing of the variables with these prefixes.
LARGE_LIBRARY, OWN = 16 << 20, ("HEDDLE_", "PET_", "CONTAINER_")

# Settings that native code keeps: the module, the getter and the setter.
LIBRARY_SETTINGS = (
    ("torch", "get_default_dtype", "set_default_dtype"),
    ("torch", "is_grad_enabled", "set_grad_enabled"),
    ("torch._C", "_get_cudnn_benchmark", "_set_cudnn_benchmark"),
    ("torch._C", "_get_cudnn_deterministic", "_set_cudnn_deterministic"),
    ("socket", "getdefaulttimeout", "setdefaulttimeout"),
)
# The level of logging.
DEBUG = 10

PathFinder = sys.modules["_frozen_importlib_external"].PathFinder


def settings() -> "dict[object, tuple[Any, Callable]]":
    """The process's settings that both an import and a script may change, each with its value and its setter."""
    found: dict[object, tuple[Any, Callable]] = {
        number: (_signal.getsignal(number), lambda handler, number=number: _signal.signal(number, handler))
        for number in SIGNALS
    }
    found["excepthook"] = sys.excepthook, lambda hook: setattr(sys, "excepthook", hook)
    found["recursion limit"] = sys.getrecursionlimit(), sys.setrecursionlimit
    found["switch interval"] = sys.getswitchinterval(), sys.setswitchinterval
    found["garbage collector"] = gc.isenabled(), lambda is_on: gc.enable() if is_on else gc.disable()
    for module, getter, setter in LIBRARY_SETTINGS:
        space = namespace(sys.modules.get(module))
        if getter in space and setter in space:
            found[f"{module}.{getter}"] = [space[getter]()], lambda value, change=space[setter]: change(*value)
    torch = namespace(sys.modules.get("torch._C"))
    if "_get_deterministic_algorithms_warn_only" in torch:
        found["torch.deterministic algorithms"] = (
            [torch["_get_deterministic_algorithms"](), torch["_get_deterministic_algorithms_warn_only"]()],
            lambda value: torch["_set_deterministic_algorithms"](value[0], warn_only=value[1]),
        )
    context = namespace(sys.modules.get("multiprocessing.context")).get("_default_context")
    if context:
        found["start method"] = [context._actual_context], lambda value: setattr(context, "_actual_context", *value)
    numpy = namespace(sys.modules.get("numpy"))
    if "geterr" in numpy:
        found["numpy.geterr"] = numpy["geterr"](), lambda value: numpy["seterr"](**value)
    found.update(generators())
    return found


def generators() -> "dict[object, tuple[Any, Callable]]":
    """The same for the global generators of random numbers."""
    found: dict[object, tuple[Any, Callable]] = {}
    random, numpy, torch = (sys.modules.get(name) for name in ("random", "numpy.random", "torch"))
    if random and hasattr(random, "getstate"):
        found["random"] = random.getstate(), random.setstate
    if numpy and hasattr(numpy, "get_state"):
        name, keys, *rest = numpy.get_state()
        found["numpy.random"] = (name, keys.tolist(), *rest), numpy.set_state
    if torch and hasattr(torch, "get_rng_state"):
        state = torch.get_rng_state().tolist()
        found["torch"] = state, lambda state: torch.set_rng_state(torch.ByteTensor(state))
    return found


class Step:
    def __init__(self, name: str, site: "dict[str, int]", own_files: "list[str]", before: "State") -> None:
        self.name, self.site, self.own_files, self.before = name, site, own_files, before
        self.modules: dict[str, Any] = {}
        # The installed packages of which it has loaded a part.
        self.packages: set[str] = set()
        # What it added to packages of earlier steps: the package's namespace, the name and the value.
        self.attributes: list[tuple[dict[str, Any], str, Any]] = []

        # The names of the state that it read. Where it went through all variables, prefixes select those that count.
        self.reads: set[str] = set()
        self.prefixes: tuple[str, ...] = ()
        # The top-level modules that it looked for, with the file that the path gave for each.
        self.lookups: dict[str, str | None] = {}
        self.files: dict[str, Any] = {}
        self.libraries: list[str] = []
        # The highest level at which it tried to log.
        self.log_level = 0
        self.searched: set[str] = set(GANG_VARIABLES)

        self.changed: State = {}
        # For each setting that it changed: the value before, the value after, and the setter.
        self.settings: dict[object, tuple[Any, Any, Callable]] = {}
        # Those of the preamble's SETTERS that it has called.
        self.setters: set[str] = set()
        # The registrations of handlers, which are put off until the script's import.
        self.calls: list[Callable] = []
        self.first_filters: list[Any] = []
        self.last_filters: list[Any] = []
        self.output = (b"", b"")
        self.warnings: list[Any] = []

        self.names: set[str] | None = None
        # The files that may change between the start of a run and its import.
        self.open_to_change: list[str] = []

    def note_modules(self, modules: "dict[str, Any]") -> None:
        self.modules = modules
        files = self.module_files().items()
        self.packages = {name.partition(".")[0] for name, file in files if origin_of(file) == "package"}

    def module_files(self) -> "dict[str, str]":
        # A lazy module would import more on any other way of asking.
        files = ((name, namespace(module).get("__file__")) for name, module in self.modules.items())
        return {name: file for name, file in files if isinstance(file, str) and os.path.isabs(file)}

    def is_by_script(self) -> bool:
        """Whether an import statement of the user's has made it, and not a library that was called."""
        return next(iter(self.site.values()), -1) >= 0

    def is_native(self) -> bool:
        return any(origin_of(library) == "package" for library in self.libraries)

    def mentions(self) -> "set[str]":
        """The top-level modules that its code names. It reads all that code again, so it is for rare cases."""
        if self.names is None:
            self.names = {name.partition(".")[0] for name in self.modules}
            for name, file in self.module_files().items():
                if file.endswith(".py"):
                    code = sys.modules["_frozen_importlib_external"].SourceFileLoader(name, file).get_code(name)
                    self.names.update(word.partition(".")[0] for word in code.co_names)
        return self.names

    def note_native_reads(self) -> None:
        """Native code reads variables unseen, so a name in its file counts as a read."""
        for name, file in self.module_files().items():
            if file.endswith(".so") and origin_of(file) == "package" and name.partition(".")[0] not in NOT_READERS:
                self.reads |= find_words(file, GANG_VARIABLES)

    def first_read(self, names: "Any") -> "str | None":
        """One of these names of the state that the import may have depended on."""
        names = {name for name in names if name != PATH}
        unknown = names - self.searched - self.reads - {FOLDER, ARGUMENTS}
        for library in self.libraries if unknown else ():
            is_large = (self.files.get(library) or (0, 0))[1] > LARGE_LIBRARY
            self.reads |= find_words(library, {name for name in unknown if not (is_large and name.startswith(OWN))})
        self.searched |= unknown
        read = (name for name in names if name in self.reads or name[0] != "=" and name.startswith(self.prefixes))
        return min(read, default=None)

    def doubt(self, doubts: "set[Doubt]") -> "str | None":
        """Why the script may prepare for this import in a way that the standby has not, if it may."""
        kinds = {kind for kind, _ in doubts}
        read = self.first_read(name for kind, name in doubts if kind == preamble.VARIABLE)
        if read:
            return f"it reads {read.lstrip('=')}, which the script may set first"
        if preamble.ANY_VARIABLE in kinds and (self.reads or self.prefixes or self.is_native()):
            return "the script may set any variable first"
        if preamble.SEED in kinds and any(name in self.settings for name in ("random", "numpy.random", "torch")):
            return "it uses random numbers, which the script may seed first"
        if not self.packages:
            return None
        if preamble.TENSORS in kinds and "torch" not in self.packages and "torch" in self.mentions():
            return "the script may change PyTorch's defaults first"
        # A library that imports a part of itself when first used must cope with whatever came before.
        # The standby's later imports are made under these settings.
        if preamble.CONDITION in kinds and any(str(name).startswith("torch.") for name in self.settings):
            return "it changes PyTorch's defaults, and the script may not import it"
        if not self.is_by_script():
            return None
        if preamble.INTERPRETER in kinds:
            return "the script changes the interpreter first"
        for name in sorted(self.setters):
            if (preamble.SETTER, name) in doubts:
                return f"it calls {name}, which the script may do first"
        if preamble.ROOT_LOGGER in kinds and self.log_level > DEBUG:
            return "it uses logging, which the script may configure first"
        for name in sorted(name for kind, name in doubts if kind == preamble.PACKAGE):
            file = namespace(sys.modules.get(name)).get("__file__")
            is_installed = file and origin_of(file) == "package" and name not in self.modules
            if (is_installed or name in preamble.CONFIGURABLE) and name in self.mentions():
                return f"it uses {name}, which the script may configure first"
        return None

    def shadowed(self, path: "list[str]", listings: "dict[str, set[str]]") -> "str | None":
        """A module that this path would give from another file than the import took."""
        names = set(self.lookups)
        if path == self.before[PATH]:
            own = [folder for folder in path if origin_of(os.path.join(folder, "x")) == "own"]
            for folder in set(own) - set(listings):
                listings[folder] = {entry.partition(".")[0] for entry in entries_of(folder)}
            names &= set().union(*(listings[folder] for folder in own))
        return next((name for name in sorted(names) if file_on_path(name, path) != self.lookups[name]), None)

    def hide(self) -> None:
        """Undo what a script could see of the import. Later steps must be hidden first."""
        for name in self.modules:
            sys.modules.pop(name, None)
        for owner, name, _ in self.attributes:
            owner.pop(name, None)
        for before, _, change in self.settings.values():
            change(before)
        added = self.first_filters + self.last_filters
        if added:
            set_filters([entry for entry in filters() if entry not in added])

    def reveal(self) -> None:
        """Do what the import would do now."""
        for name, module in self.modules.items():
            sys.modules.setdefault(name, module)
        for owner, name, value in self.attributes:
            owner.setdefault(name, value)
        for _, after, change in self.settings.values():
            change(after)
        for call in self.calls:
            call()
        changed = dict(self.changed)
        if PATH in changed:
            changed[PATH] = merge(self.before[PATH], changed[PATH], sys.path)
        apply(changed)
        for stream, text in zip((sys.stdout, sys.stderr), self.output):
            if text and stream:
                stream.write(text.decode(errors="replace"))
        for shown in self.warnings:
            module = next((name for name, file in self.module_files().items() if file == shown.filename), None)
            place = (shown.filename, shown.lineno) + ((module,) if module else ())
            sys.modules["warnings"].warn_explicit(shown.message, shown.category, *place)
        if self.first_filters or self.last_filters:
            set_filters(self.first_filters + filters() + self.last_filters)


def namespace(module: "Any") -> "dict[str, Any]":
    try:
        found = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return found if isinstance(found, dict) else {}


def file_on_path(name: str, path: "list[str]") -> "str | None":
    spec = PathFinder.find_spec(name, path)
    return spec.origin if spec and spec.has_location else None


def additions(old: "list[Any]", new: "list[Any]") -> "tuple[list[Any], list[Any]]":
    """What has been put before a list's entries, and what after."""
    start = next((index for index, entry in enumerate(new) if entry in old), len(new))
    return new[:start], [entry for entry in new[start:] if entry not in old]


def merge(old: "list[Any]", new: "list[Any]", present: "list[Any]") -> "list[Any]":
    if present == old:
        return new
    first, last = additions(old, new)
    return first + [entry for entry in present if entry in new or entry not in old] + last


def filters() -> "list[Any]":
    return list(getattr(sys.modules.get("warnings"), "filters", ()))


def set_filters(entries: "list[Any]") -> None:
    warnings = sys.modules.get("warnings")
    if warnings:
        warnings.filters[:] = entries
        warnings._filters_mutated()
