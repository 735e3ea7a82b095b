"""The loop of DeepSpeed's first tutorial, with ZeRO."""

import argparse

import deepspeed
import torch
from common import dataset, report, torch_world

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, default=-1)
arguments = deepspeed.add_config_arguments(parser).parse_args()

model = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Linear(8, 1))
config = {
    "train_micro_batch_size_per_gpu": 2,
    "optimizer": {"type": "Adam", "params": {"lr": 1e-4, "torch_adam": True}},
    "zero_optimization": {"stage": 1, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000},
}
engine, _, loader, _ = deepspeed.initialize(
    args=arguments, model=model, model_parameters=model.parameters(), training_data=dataset(), config=config
)
seen = []
for features, targets in loader:
    engine.backward(torch.nn.functional.mse_loss(engine(features), targets))
    engine.step()
    seen += features.flatten().tolist()
report(torch_world(), seen)
