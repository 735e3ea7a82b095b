"""Make a training job one world, or fail it with the reason. The Go package's comment says why.

Python runs this at its start. It runs on the job's own Python, from 3.6 on, and imports nothing
that a module of the user's could be meant to replace.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

JOB: "dict[str, str]" = {}
RANK, WORLD, PROCESSES, TASKS = 0, 1, 1, 1
# Set, for a process and its children, once it is known to be in the job's world. Any other
# group or trainer that they make after that is the script's own business.
JOINED = "HEDDLE_WORLD_JOINED"


def start_anew() -> None:
    """Read Heddle's variables, before a script changes any."""
    global JOB, RANK, WORLD, PROCESSES, TASKS
    JOB = dict(os.environ)
    RANK = int(JOB.get("HEDDLE_RANK", 0))
    WORLD = int(JOB.get("HEDDLE_WORLD_SIZE", 1))
    PROCESSES = int(JOB.get("HEDDLE_LOCAL_WORLD_SIZE", 1))
    TASKS = int(JOB.get("GROUP_WORLD_SIZE", WORLD // PROCESSES))


def refuse(fault: str, remedy: str) -> None:
    raise RuntimeError(
        f"heddle: {fault}, but the job is one world of {TASKS} task(s) with {PROCESSES} process(es) each. "
        f"{remedy}. If the processes are meant to work apart, set HEDDLE_CHECK_WORLD=0."
    )


def switched_on() -> bool:
    return os.environ.get("HEDDLE_CHECK_WORLD") != "0"


def checking() -> bool:
    return switched_on() and JOINED not in os.environ


def under_torchrun() -> bool:
    return "TORCHELASTIC_MAX_RESTARTS" in os.environ


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1", "[::1]", "0.0.0.0") or host.startswith("127.")


def is_unreachable(host: str) -> bool:
    """Whether the address means another machine to each task."""
    if not is_loopback(host) or is_loopback(JOB.get("PET_MASTER_ADDR", "")):
        return False
    return JOB.get("PET_MASTER_ADDR") != JOB.get("PET_LOCAL_ADDR")


def called_by_library() -> bool:
    """Whether the nearest caller outside PyTorch is an installed package, such as an inference engine."""
    frame: Any = sys._getframe()
    while frame.f_back and (frame.f_globals is globals() or frame.f_globals.get("__name__", "").startswith("torch.")):
        frame = frame.f_back
    return "-packages" + os.sep in frame.f_code.co_filename


def create_store(original: "Callable", *args: "Any", **named: "Any") -> "Any":
    """init_process_group has found its address, rank and size, and is about to wait for the others."""
    if len(args) >= 4 and isinstance(args[3], int):
        check_process_group(*args[:4])
    return original(*args, **named)


def find_store(original: "Callable", url: str, rank: int, size: "Any", **named: "Any") -> "Any":
    """The same for a group that meets in a file, and so has no address."""
    if str(url).startswith("file:") and isinstance(size, int) and size > 0:
        check_process_group("", 0, rank, size)
    return original(url, rank, size, **named)


def check_process_group(host: str, port: int, rank: int, size: int) -> None:
    if not checking() or str(port) != os.environ.get("MASTER_PORT") and called_by_library():
        return
    remedy = (
        "Start the script with python, not with another launcher, and let init_process_group() read RANK, "
        "WORLD_SIZE, MASTER_ADDR and MASTER_PORT as Heddle sets them; --procs starts several ranks in each task"
    )
    if under_torchrun():
        # torchrun was checked itself, and may number the tasks in an order of its own.
        if JOB.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and host and str(port) != JOB.get("MASTER_PORT"):
            refuse(f"the script looks for torchrun at port {port}", "Leave MASTER_ADDR and MASTER_PORT as they are")
    # A script may start more ranks itself, but those of a later task then have higher numbers.
    elif size < WORLD or size > WORLD and rank == RANK > 0:
        refuse(f"the script makes a process group of size {size}", remedy)
    elif rank == 0 and RANK != 0:
        refuse(f"the script makes itself rank 0 where Heddle started rank {RANK}", remedy)
    elif is_unreachable(host):
        refuse(f"the script looks for rank 0 at {host}, though that is on another node", remedy)
    if size > 1:
        os.environ[JOINED] = "1"


def launch_agent(original: "Callable", config: "Any", *rest: "Any", **named: "Any") -> "Any":
    """torchrun, or a launcher that is built on it, is about to wait for the other nodes."""
    if checking():
        host, _, port = config.rdzv_endpoint.rpartition(":")
        remedy = "Leave out --standalone and the options for nodes, ranks and addresses: Heddle sets them"
        if PROCESSES > 1:
            refuse("each process runs a launcher of its own", "Leave out --procs, or start the script with python")
        if not config.min_nodes <= TASKS <= config.max_nodes:
            refuse(f"the launcher is set up for {config.max_nodes} node(s)", remedy)
        if TASKS > 1 and port == "0" or is_unreachable(host or port):
            refuse(f"the launcher looks for the other nodes at {config.rdzv_endpoint}", remedy)
        if config.rdzv_backend == "static" and int(config.rdzv_configs["rank"]) == 0 and RANK != 0:
            refuse(f"the launcher makes task {RANK} node 0", remedy)
    if "OMP_NUM_THREADS" in JOB.get("HEDDLE_DEFAULTED", "").split(","):
        share_threads(config.nproc_per_node)
    return original(config, *rest, **named)


def share_threads(processes: int) -> None:
    """Heddle's default was for the processes that it knew of, and a script may hide a launcher."""
    if os.environ.get("OMP_NUM_THREADS") == JOB.get("OMP_NUM_THREADS") and "HEDDLE_CPUS" in JOB:
        os.environ["OMP_NUM_THREADS"] = str(max(int(JOB["HEDDLE_CPUS"]) // processes, 1))


def choose_lightning_cluster(original: "Callable", connector: "Any") -> "Any":
    """Lightning starts a process for each device only if no variable says that a launcher has."""
    started_by_heddle = "TORCHELASTIC_RUN_ID" in os.environ and not under_torchrun()
    if started_by_heddle and PROCESSES == 1 and len(getattr(connector, "_parallel_devices", ())) > 1:
        for name in ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
            os.environ.pop(name, None)
    return original(connector)


def start_lightning(original: "Callable", trainer: "Any", *rest: "Any", **named: "Any") -> "Any":
    """A Trainer or a Fabric is about to run. With one device it would not look for peers at all."""
    if checking() and not under_torchrun():
        nodes, devices = getattr(trainer.strategy, "num_nodes", 1), getattr(trainer.strategy, "num_processes", 1)
        wanted = PROCESSES if "TORCHELASTIC_RUN_ID" in os.environ else devices
        if PROCESSES > 1 and getattr(trainer.strategy, "_start_method", "popen") != "popen":
            refuse("Lightning's strategy starts processes of its own", "Use strategy='ddp', or leave out --procs")
        if nodes * devices != WORLD // PROCESSES * wanted:
            remedy = f"Give it num_nodes={TASKS} and devices={wanted}"
            refuse(f"Lightning is set up with num_nodes={nodes} and devices={devices}", remedy)
    elif checking() and TASKS > 1 and trainer.world_size == 1:
        refuse("Lightning is set up for one device", f"Give it num_nodes={TASKS}")
    return original(trainer, *rest, **named)


def launch_fabric(original: "Callable", fabric: "Any", *rest: "Any", **named: "Any") -> "Any":
    """Unlike the Trainer, Fabric passes no SIGTERM on to the ranks that it starts. So Heddle is asked to."""
    os.environ["HEDDLE_SIGNAL_RANK"] = "1"
    try:
        return start_lightning(original, fabric, *rest, **named)
    finally:
        os.environ.pop("HEDDLE_SIGNAL_RANK", None)


def start_accelerate(original: "Callable", state: "Any", cpu: bool = False, **named: "Any") -> None:
    """On CPUs Accelerate works alone unless told, and `accelerate launch` resets the variable that tells it."""
    on_cpus = JOB.get("CUDA_VISIBLE_DEVICES") == "" and JOB.get("ACCELERATE_USE_CPU") != "false"
    # JOINED proves nothing here: with no GPU, Accelerate makes the process group and then ignores it.
    is_rank = switched_on() and WORLD > 1 and "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE") != "1"
    original(state, cpu or on_cpus and is_rank, **named)
    if is_rank and state.num_processes == 1:
        refuse("Accelerate has found no GPU, and would work alone", "Check the GPUs' driver, or ask for no GPUs")


def differentiate(original: "Callable", *rest: "Any", **named: "Any") -> "Any":
    """JAX is about to trace a gradient. A look at its devices is no sign of training, but this is."""
    if checking() and WORLD > 1 and sys.modules["jax"].process_count() == 1:
        refuse("JAX computes gradients in a world of 1", "Call jax.distributed.initialize() first")
    return original(*rest, **named)


def bind_gloo(original: "Callable", *rest: "Any", **named: "Any") -> "Any":
    """On CPUs JAX listens on whatever the host's name resolves to, often loopback, and has no setting for it."""
    if list(named) == ["distributed_client"] and os.environ.get("GLOO_SOCKET_IFNAME"):
        named["interface"] = os.environ["GLOO_SOCKET_IFNAME"].split(",")[0]
    return original(*rest, **named)


def mirror(original: "Callable", *rest: "Any", **named: "Any") -> "Any":
    """TensorFlow's MirroredStrategy is for one process, and passes TF_CONFIG by."""
    import json

    config = json.loads(os.environ.get("TF_CONFIG", "{}"))
    trainers = ("chief", "master", "worker")
    peers = sum(len(addresses) for kind, addresses in config.get("cluster", {}).items() if kind in trainers)
    if checking() and peers > 1 and config.get("task", {}).get("type") in trainers:
        refuse("MirroredStrategy works within one process", "Use MultiWorkerMirroredStrategy")
    return original(*rest, **named)


LIGHTNING_CLUSTER = "_choose_and_init_cluster_environment"
PYTORCH = {
    "torch.distributed.rendezvous": {"_create_c10d_store": create_store, "_rendezvous_helper": find_store},
    "torch.distributed.launcher.api": {"launch_agent": launch_agent},
    "accelerate.state": {"PartialState.__init__": start_accelerate},
}  # type: dict[str, dict[str, Callable]]
for package in ("lightning.pytorch", "pytorch_lightning"):
    PYTORCH[package + ".trainer.trainer"] = {
        "Trainer." + name: start_lightning for name in ("fit", "validate", "test", "predict")
    }
    PYTORCH[package + ".trainer.connectors.accelerator_connector"] = {
        "_AcceleratorConnector." + LIGHTNING_CLUSTER: choose_lightning_cluster
    }
for package in ("lightning.fabric", "lightning_fabric"):
    PYTORCH[package + ".fabric"] = {
        "Fabric.launch": launch_fabric,
        "Fabric.setup": start_lightning,
        "Fabric.setup_module": start_lightning,
    }
    PYTORCH[package + ".connector"] = {"_Connector." + LIGHTNING_CLUSTER: choose_lightning_cluster}

# Each runtime's modules, with the functions to watch in them. The hook is named after the job's runtime.
RUNTIMES = {
    "pytorch": PYTORCH,
    "jax": {
        "jax._src.api": {"vjp": differentiate, "_vjp": differentiate},
        "jax._src.xla_bridge": {"_jax.make_gloo_tcp_collectives": bind_gloo},
    },
    "tensorflow": {"tensorflow.python.distribute.mirrored_strategy": {"MirroredStrategy.__init__": mirror}},
}  # type: dict[str, dict[str, dict[str, Callable]]]

start_anew()
globals()["watch"](RUNTIMES.get(__name__.rpartition("-")[2], {}))
