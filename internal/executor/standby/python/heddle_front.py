"""A Python that the command has started. It offers its place to a standby, or else runs and keeps a journal."""

import _signal
import os
import resource
import sys

import heddle_process as process
from heddle_record import Recorder

# How long to wait for the executor's first word, and for a standby that is in the middle of an import.
FIRST_PATIENCE, SECOND_PATIENCE = 5, 60


def main(address: str) -> None:
    """Returns only if this process is to run the script."""
    line = process.command_line()
    # Before 3.7, Python has no sys.argv yet.
    arguments = getattr(sys, "argv", ["-" if "-" in line else "?"])
    if len(line) < 2 or arguments[0] in ("", "-") or "--multiprocessing-fork" in line:
        return
    # The words up to the script, module or command.
    head = line[: len(line) - len(arguments) + 1]
    blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, process.SIGNALS)
    try:
        launch = process.current_state()
        journal = offer(address, head, {"launch": launch, "line": line, "blocked": sorted(blocked)})
        if journal:
            recorder = Recorder(journal, launch, head[-1] if head[-2] == "-c" else "")
            recorder.write("cpus", sorted(os.sched_getaffinity(0)))
            sys.meta_path.insert(0, recorder)
    except Exception:
        pass  # Whatever is amiss, a cold start is right.
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)


def offer(address: str, head: "list[str]", place: "dict[str, object]") -> str:
    """Returns the journal's path, if there is to be one, unless a standby takes the place."""
    fds = [fd for fd in process.descriptors() if os.get_inheritable(fd)]
    umask = os.umask(0)
    os.umask(umask)
    place.update(
        circumstances=process.circumstances(),
        fds=fds,
        umask=umask,
        leads_session=os.getsid(0) == os.getpid(),
        parent=os.getppid(),
        name=process.read("/proc/self/comm").rstrip(b"\n"),
        environ=os.fsdecode(process.read("/proc/self/environ")).split("\0")[:-1],
        ignored=process.ignored_signals(),
        limits=[resource.getrlimit(limit) for limit in process.LIMITS],
    )
    executor = process.Line(address, FIRST_PATIENCE)
    try:
        executor.send("python", "\0".join([sys.executable, str(len(head)), ascii(place)]), fds)
        word, text, _ = executor.receive()
        if word == "wait":
            executor.socket.settimeout(SECOND_PATIENCE)
            word, text, _ = executor.receive()
        if word == "warm":
            # The standby runs only after this word, and this process never does after it.
            executor.send("go")
            rank, target = map(int, text.split())
            stand_in(executor, rank, target, fds)
        return text
    finally:
        executor.socket.close()


def stand_in(executor: process.Line, rank: int, target: int, fds: "list[int]") -> None:
    """Stay for the parent, which knows only this process: pass signals to the target, and end as the rank ends."""
    status = 128 + _signal.SIGKILL
    try:
        for fd in fds:
            os.close(fd)
        process.overwrite("cmdline", ["stand-in", str(rank)])
        process.overwrite("environ", [])
        for number in process.SIGNALS:
            _signal.signal(number, lambda number, _: pass_on(number, target))
        _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
        executor.socket.settimeout(None)
        word, text, _ = executor.receive()
        if word == "exit":
            status = int(text)
        elif word == "signal":
            die_of(int(text))
    finally:
        os._exit(status)


def pass_on(number: int, target: int) -> None:
    try:  # noqa: SIM105
        os.kill(target, number)
    except ProcessLookupError:
        pass  # The news of its end is on its way.


def die_of(number: int) -> None:
    # The rank has left a core, if anyone wants one. A limit of 0 would not stop one that goes to a pipe.
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (1 if hard else 0, hard))
    if number != _signal.SIGKILL:
        _signal.signal(number, _signal.SIG_DFL)
    os.kill(os.getpid(), number)
