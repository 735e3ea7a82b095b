"""DDP with PyTorch's distributed checkpoints: each rank writes a shard, and rank 0 the marker.

It is written for a shared folder. Rank 0 alone rotates the checkpoints, and every rank reads all shards.
"""

import os
import shutil
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.nn.parallel import DistributedDataParallel

STEPS, SAVE_EVERY, KEPT = 300, 5, 2
OUTPUT = Path(os.environ["HEDDLE_OUTPUT_DIR"])
HURRY = Path(sys.argv[1])

torch.set_num_threads(1)
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = DistributedDataParallel(torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1)))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.001)


def loss_at(step):
    inputs = torch.randn(2, 32, 64, generator=torch.Generator().manual_seed(step))[rank]
    return torch.nn.functional.mse_loss(model(inputs), inputs.mean(dim=1, keepdim=True).sin())


def state():
    return dict(zip(["model", "optimizer"], get_state_dict(model, optimizer), strict=True))


def complete():
    return sorted(marker.parent for marker in OUTPUT.glob("step-*/.metadata"))


done = 0
if checkpoints := complete():
    loaded = state()
    dcp.load(loaded, checkpoint_id=checkpoints[-1])
    set_state_dict(model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"])
    done = int(checkpoints[-1].name.removeprefix("step-"))
print(f"start after step {done}", flush=True)

for step in range(done + 1, STEPS + 1):
    optimizer.zero_grad()
    loss_at(step).backward()
    optimizer.step()
    if not HURRY.exists():
        time.sleep(0.1 if step < STEPS / 2 else 5)
    if step % SAVE_EVERY == 0:
        dcp.save(state(), checkpoint_id=OUTPUT / f"step-{step:04}")
        if rank == 0:
            for old in complete()[:-KEPT]:
                shutil.rmtree(old)

if rank == 0:
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    Path("weights.bin").write_bytes(bytes(weights.view(torch.uint8).tolist()))
dist.barrier()
os._exit(0)  # Gloo now and then aborts while Python exits on a busy machine.
