"""What the scripts share: their data, and the way that they tell the test what happened."""

import os

SAMPLES = 16


def report(size, seen):
    """size is the result of a collective, and seen the numbers of the samples that this process trained on."""
    with open(os.path.join(os.environ["SCRATCH"], "results"), "a") as results:
        results.write(" ".join(str(int(number)) for number in [size, *seen]) + "\n")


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
        dist.barrier()  # Gloo aborts if Python ends while one of its threads still holds a tensor.
    return one.item()
