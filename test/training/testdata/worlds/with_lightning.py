"""Lightning's Trainer or its Fabric. The arguments are trainer or fabric, and then NAME=VALUE for its options."""

import sys

import lightning as L
import torch
from common import dataset, report, torch_world
from torch.utils.data import DataLoader

seen = []


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        features, targets = batch
        seen.extend(features.flatten().tolist())
        return torch.nn.functional.mse_loss(self.layer(features), targets)

    def on_train_end(self):
        report(torch_world(), seen)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-4)


def with_trainer(options):
    trainer = L.Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False, **options)
    trainer.fit(Model(), DataLoader(dataset(), batch_size=2))


def with_fabric(options):
    fabric = L.Fabric(accelerator="cpu", **options)
    fabric.launch()
    model = torch.nn.Linear(1, 1)
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=1e-4))
    for features, targets in fabric.setup_dataloaders(DataLoader(dataset(), batch_size=2)):
        optimizer.zero_grad()
        fabric.backward(torch.nn.functional.mse_loss(model(features), targets))
        optimizer.step()
        seen.extend(features.flatten().tolist())
    report(fabric.all_reduce(torch.ones(1), reduce_op="sum"), seen)


if __name__ == "__main__":
    pairs = (argument.split("=") for argument in sys.argv[2:])
    options = {name: int(value) if value.isdigit() else value for name, value in pairs}
    {"trainer": with_trainer, "fabric": with_fabric}[sys.argv[1]](options)
