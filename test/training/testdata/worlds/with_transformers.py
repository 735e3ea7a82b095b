"""Hugging Face's Trainer, with nothing said about devices or ranks."""

import torch
from common import dataset, report, torch_world
from transformers import Trainer, TrainingArguments

seen = []


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def forward(self, features, labels):
        seen.extend(features.flatten().tolist())
        return {"loss": torch.nn.functional.mse_loss(self.layer(features), labels)}


arguments = TrainingArguments(output_dir="out", num_train_epochs=1, per_device_train_batch_size=2, save_strategy="no")
data = [{"features": features, "labels": labels} for features, labels in dataset()]
Trainer(model=Model(), args=arguments, train_dataset=data).train()
report(torch_world(), seen)
