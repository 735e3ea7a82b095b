"""An ordinary DDP loop that resumes from its checkpoint. It knows nothing of its launcher."""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from devices import ON_GPU, share_gpu
from stamps import Stamps
from torch import nn


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=10**9)
    parser.add_argument("--wait", type=float, default=0.1, help="seconds that a step waits, as it would for a GPU")
    parser.add_argument("--save-every", type=int, default=1)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    stamps = Stamps(args.folder)
    share_gpu()
    device = "cuda" if ON_GPU else "cpu"
    dist.init_process_group("nccl" if ON_GPU else "gloo")
    rank = dist.get_rank()

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, 10)).to(device)
    optimizer = torch.optim.AdamW(network.parameters())
    checkpoint, done = args.folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    model = nn.parallel.DistributedDataParallel(network)

    for step in range(done + 1, args.steps + 1):
        torch.manual_seed(1000 * step + rank)  # A step that is done again gets the same batch and dropout.
        inputs, labels = torch.randn(64, 64).to(device), torch.randint(10, (64,)).to(device)
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        value = loss.item()  # A GPU has finished the step only once this returns.
        stamps.step(step)
        if rank == 0 and step % args.save_every == 0:
            unfinished = checkpoint.with_suffix(f".{os.getpid()}")
            torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, unfinished)
            unfinished.replace(checkpoint)
        if rank == 0 and (step == done + 1 or step % 20 == 0):
            print(f"step {step}: loss {value:.4f}", flush=True)
        time.sleep(args.wait)

    if rank == 0:
        weights = repr([parameter.tolist() for parameter in network.parameters()])
        (args.folder / "weights").write_text(hashlib.sha256(weights.encode()).hexdigest() + "\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
