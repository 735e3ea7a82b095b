"""A standby that has become the rank. Its modules stay hidden until the script imports them."""

import _thread
import os
import sys

import heddle_process as process
from heddle_process import PATH, changes, current_state, signature
from heddle_record import Recorder, is_real_import
from heddle_step import DEBUG, Step, namespace, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

ModuleSpec = sys.modules["_frozen_importlib"].ModuleSpec
MAIN_THREAD = _thread.get_ident()


class Revealer:
    """The finder and loader of the hidden modules. It has the recorder note all others."""

    def __init__(self, steps: "list[Step]", recorder: Recorder, start_over: "Callable") -> None:
        self.steps, self.recorder, self.start_over = steps, recorder, start_over
        self.step_of = {name: step for step in steps for name in step.modules}
        self.hidden = set(steps)
        self.dropped: set[Step] = set()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        # Python holds its global lock of imports, so one thread at a time is here.
        step, caller = self.step_of.get(name), sys._getframe(1)
        if step in self.hidden and is_real_import(caller):
            assert step is not None
            self.settle(step, out_of_turn(step, name))
            if step not in self.dropped:
                # The import system would run a module again that it found in sys.modules now.
                sys.modules.pop(name, None)
                return ModuleSpec(name, self)
        self.recorder.observe(name, path, caller)
        return None

    def create_module(self, spec: "Any") -> None:
        return None

    def exec_module(self, placeholder: "Any") -> None:
        name = placeholder.__name__
        sys.modules[name] = self.step_of[name].modules[name]

    def settle(self, step: Step, reason: "str | None" = None) -> None:
        """Reveal a step, after those that it needs, or drop it if the script has not prepared for it as before."""
        self.hidden.discard(step)
        for earlier in self.steps[: self.steps.index(step)]:
            if earlier in self.hidden and needs(step, earlier):
                self.settle(earlier)
            if earlier in self.dropped and needs(step, earlier):
                reason = f"it uses {earlier.name}, which was imported anew"
        reason = reason or objection(step)
        if not reason:
            step.reveal()
            # What comes first on the list would load a second copy of a hidden module.
            sys.meta_path.sort(key=lambda finder: finder is not self)
            return
        self.dropped.add(step)
        if self.is_tied(step) and self.may_start_over():
            self.start_over(step.name, reason)

    def is_tied(self, step: Step) -> bool:
        """Whether the import cannot be made twice: native code loads once, and keeps what is registered with it."""
        return step.is_native() or any(other.is_native() and other.packages & step.mentions() for other in self.steps)

    def may_start_over(self) -> bool:
        """Not in a forked child, and not once the script has ended."""
        frame: Any = sys._current_frames().get(MAIN_THREAD)
        while frame is not None and frame.f_back is not None:
            frame = frame.f_back
        running = frame is not None and frame.f_code.co_name in ("<module>", "_run_module_as_main")
        return running and os.getpid() == self.recorder.pid


def needs(step: Step, earlier: Step) -> bool:
    if not earlier.packages:
        return bool(earlier.modules)
    return bool(earlier.packages & step.packages or earlier.packages & step.mentions())


def out_of_turn(step: Step, name: str) -> "str | None":
    """A package that came with one of the script's imports cannot be had without all that this did."""
    wanted, library = name.partition(".")[0], step.name.partition(".")[0]
    if (
        step.is_by_script()
        and wanted in step.packages
        and wanted in step.modules
        and library not in (wanted, *sys.modules)
    ):
        return f"the script now imports {wanted} without it"
    return None


def objection(step: Step) -> "str | None":
    state = current_state()
    read = step.first_read(changes(step.before, state))
    if read:
        return f"it reads {read.lstrip('=')}, which the script has set otherwise than before"
    other = step.shadowed(state[PATH], {}) if state[PATH] != step.before[PATH] else None
    other = other or next((name for name in step.lookups if is_replaced(name, step)), None)
    if other:
        return f"the script has put another {other} in its way"
    file = next((file for file in step.open_to_change if signature(file) != step.files[file]), None)
    if file:
        return f"{file} has changed"
    if any(isinstance(name, str) for name in step.settings):
        for name, (value, _) in settings().items():
            if isinstance(name, str) and name in step.settings and step.settings[name][0] != value:
                return f"it changes the state of {name}, as the script has done first"
    root = namespace(sys.modules.get("logging")).get("root")
    if root and step.is_by_script() and step.log_level and root.level <= DEBUG:
        return "it logs at a level that the script has turned on"
    if _thread.get_ident() != MAIN_THREAD and any(isinstance(name, int) for name in step.settings):
        return "it handles a signal, which only the main thread may"
    return None


def is_replaced(name: str, step: Step) -> bool:
    if name not in sys.modules:
        return False
    if name in step.modules:
        return sys.modules[name] is not step.modules[name]
    # The import did not find it, and the script has made one up.
    return step.lookups[name] is None and not namespace(sys.modules[name]).get("__spec__")


def start_over(address: str, place: "dict[str, Any]", name: str, reason: str) -> None:
    """Become a new interpreter, with the same pid, and run the script again from its first line."""
    try:
        executor = process.Line(address, 5)
        executor.send("over", f"{name}\t{reason}")
        executor.receive()
    except OSError:
        pass  # The standby is used up, so the start is cold anyway.
    sys.stdout.flush()
    sys.stderr.flush()
    notice = f"heddle: the script starts again, cold, since the preloaded {name} will not do: {reason}\n"
    os.write(2, os.fsencode(notice))
    for fd, offset in place["offsets"].items():
        if fd in process.descriptors():
            os.lseek(fd, offset, os.SEEK_SET)
    os.umask(place["umask"])
    os.chdir(place["launch"][process.FOLDER])
    os.execve(sys.executable, place["line"], dict(entry.partition("=")[::2] for entry in place["environ"] if entry))
