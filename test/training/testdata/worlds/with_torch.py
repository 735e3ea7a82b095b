"""DDP or FSDP as PyTorch's tutorials have them. The arguments are ddp, fsdp or spawn, and the group's options."""

import os
import sys

import torch
import torch.distributed as dist
from common import dataset, report, torch_world
from torch.utils.data import DataLoader, DistributedSampler


def train(sharded):
    model = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Linear(8, 1))
    if sharded:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    data, seen = dataset(), []
    for features, targets in DataLoader(data, batch_size=2, sampler=DistributedSampler(data)):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(features), targets).backward()
        optimizer.step()
        seen += features.flatten().tolist()
    report(torch_world(), seen)
    dist.destroy_process_group()


def spawned(rank, world_size):
    """The tutorial for one machine, which starts its own processes."""
    os.environ["MASTER_ADDR"] = "localhost"
    dist.init_process_group("gloo", rank=rank, world_size=world_size)
    train(sharded=False)


if __name__ == "__main__":
    if sys.argv[1] == "spawn":
        torch.multiprocessing.spawn(spawned, args=(2,), nprocs=2)
    else:
        options = dict(argument.split("=") for argument in sys.argv[2:])
        dist.init_process_group("gloo", **{key: int(text) if text.isdigit() else text for key, text in options.items()})
        train(sharded=sys.argv[1] == "fsdp")
