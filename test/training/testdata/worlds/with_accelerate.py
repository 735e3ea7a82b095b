"""The loop of Accelerate's quick tour."""

import torch
from accelerate import Accelerator
from common import dataset, report
from torch.utils.data import DataLoader

accelerator = Accelerator()
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(dataset(), batch_size=2))
seen = []
for features, targets in loader:
    optimizer.zero_grad()
    accelerator.backward(torch.nn.functional.mse_loss(model(features), targets))
    optimizer.step()
    seen += features.flatten().tolist()
report(accelerator.reduce(torch.ones(1), reduction="sum"), seen)
accelerator.end_training()
