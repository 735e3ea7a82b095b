"""What the scripts share: their data, and the way that they tell the test what happened."""

import atexit
import os
import sys

SAMPLES = 16


def report(size, seen):
    """size is the result of a collective, and seen the numbers of the samples that this process trained on."""
    with open(os.path.join(os.environ["SCRATCH"], "results"), "a") as results:
        results.write(" ".join(str(int(number)) for number in [size, *seen]) + "\n")
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_initialized():
        dist.barrier()  # A script that started its own ranks must not end before they have reported.
        # On a busy machine Gloo aborts now and then, under torchrun too: one of its threads frees a tensor while
        # Python is ending.
        atexit.register(os._exit, 0)


def dataset():
    """Each sample's feature is its own number."""
    import torch

    features = torch.arange(SAMPLES, dtype=torch.float32).unsqueeze(1)
    return torch.utils.data.TensorDataset(features, 2 * features)


def torch_world():
    import torch
    import torch.distributed as dist

    one = torch.ones(1)
    if dist.is_initialized():
        dist.all_reduce(one)
    return one.item()
