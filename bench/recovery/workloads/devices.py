"""Where the ranks compute. The benchmark's flag -gpu puts both on one GPU."""

import os

ON_GPU = "RECOVERY_ON_GPU" in os.environ


def share_gpu() -> None:
    """NCCL refuses two ranks of one host on the same GPU. So each poses as a host, and they talk through sockets."""
    if ON_GPU:
        os.environ["NCCL_HOSTID"] = "host-" + os.environ["RANK"]
