"""Cut the waits of PyTorch's own that would take longer than all the rest of a warm restart."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# How often and how long a rank looks for the store's port.
PROBE_PERIOD, PROBE_TIME = 0.003, 2.0
TORCHRUNS = ("torchrun", "torch.distributed.run", "torch.distributed.launch")
LAUNCHERS = (*TORCHRUNS, "accelerate")
# The standbys' hook comes last, and is named after the executor's socket.
EXECUTOR = "\0" + os.environ["HEDDLE_PYTHON_HOOKS"].split()[-1]


def await_port(host: str, port: int) -> None:
    """A client that finds no store tries again only after half a second or more. So it is kept from trying too soon."""
    import socket
    import time

    deadline = time.monotonic() + PROBE_TIME
    while time.monotonic() < deadline:
        try:
            return socket.create_connection((host, port), PROBE_TIME).close()
        except ConnectionRefusedError:
            time.sleep(PROBE_PERIOD)
        except (OSError, OverflowError):
            return  # PyTorch will say what is wrong.


def create_store(original: "Callable", *args: "Any", **named: "Any") -> "Any":
    # Under torchrun the launcher has the store, and it is there already.
    if len(args) >= 3 and args[2] != 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        await_port(*args[:2])
    return original(*args, **named)


def meet(original: "Callable", rendezvous: "Any") -> "Any":
    if getattr(rendezvous, "rank", 0) != 0 and hasattr(rendezvous, "master_port"):
        await_port(rendezvous.master_addr, rendezvous.master_port)
    return original(rendezvous)


class Clock:
    """The module time, for the loop in which torchrun looks at its workers. Its sleep ends when one of them does."""

    def __init__(self, time: "Any") -> None:
        self._module = time
        self._ended: object = None

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._module, name)

    def sleep(self, seconds: float) -> None:
        import signal

        if signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL:  # The wait would keep the signal from its handler.
            return self._module.sleep(seconds)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        try:
            if not self._finds_new_end():
                signal.sigtimedwait([signal.SIGCHLD], seconds)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def _finds_new_end(self) -> bool:
        """A child may have ended since torchrun last looked. If nobody reaps it, it must not end every sleep."""
        try:
            last, self._ended = self._ended, os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        return self._ended not in (None, last)


def launch_agent(original: "Callable", *args: "Any", **named: "Any") -> "Any":
    import atexit

    agents: Any = sys.modules.get("torch.distributed.elastic.agent.server.api")
    if type(getattr(agents, "time", None)) is type(sys):
        agents.time = Clock(agents.time)
    if program() in LAUNCHERS:
        atexit.register(end_failed_launcher)
    return original(*args, **named)


def program() -> str:
    return getattr(sys.modules["__main__"].__spec__, "name", None) or os.path.basename(sys.argv[0])


def run_workers(original: "Callable", *args: "Any", **named: "Any") -> "Any":
    """After a failed result torchrun is sure to fail. Another program may catch the error."""
    import _socket

    result = original(*args, **named)
    if result.is_failed() and program() in TORCHRUNS:
        executor = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        try:
            executor.connect(EXECUTOR)
            executor.send(b"failing")
        except OSError:
            pass  # It will hear of the exit.
        finally:
            executor.close()
    return result


def end_failed_launcher() -> None:
    """Python has printed the launcher's error, and would now spend half a second freeing PyTorch's objects."""
    import atexit
    import weakref

    if isinstance(getattr(sys, "last_value", None), Exception):
        for finalizer, call in list(getattr(weakref.finalize, "_registry", {}).items()):
            if getattr(call.func, "__module__", None) == "torch.library":  # It would unregister operators.
                finalizer.detach()
        atexit.unregister(end_failed_launcher)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


globals()["watch"](
    {
        "torch.distributed.rendezvous": {"_create_c10d_store": create_store},
        "torch.distributed.elastic.rendezvous.static_tcp_rendezvous": {"StaticTCPRendezvous.next_rendezvous": meet},
        "torch.distributed.launcher.api": {"launch_agent": launch_agent},
        "torch.distributed.elastic.agent.server.api": {"SimpleElasticAgent._invoke_run": run_workers},
    }
)
