"""Loads batches of 96 MB through a DataLoader's workers, which pass them on in /dev/shm."""

import torch
from torch.utils.data import DataLoader, TensorDataset

images = TensorDataset(torch.zeros(1, 3, 512, 512).expand(64, -1, -1, -1))
print(sum(len(batch) for (batch,) in DataLoader(images, batch_size=32, num_workers=2)), "images")
