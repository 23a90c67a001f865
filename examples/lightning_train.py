"""Lightning's Trainer, checked against one process that trains on all the data.

    gorun -np 2 -H node1,node2 examples/lightning_train.py --num-nodes 2

Lightning wants --devices times --num-nodes to be the number of ranks.
"""

from __future__ import annotations

import argparse

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

SAMPLES, EPOCHS = 240, 10


class Regression(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.weights = torch.nn.Parameter(torch.zeros(4))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        features, targets = batch
        return (features @ self.weights - targets).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--devices", type=int, default=1, help="ranks on each host")
    parser.add_argument("--num-nodes", type=int, default=1)
    options = parser.parse_args()

    torch.manual_seed(0)
    features = torch.randn(SAMPLES, 4)
    targets = features.sum(dim=1)
    model = Regression()
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=options.devices,
        num_nodes=options.num_nodes,
        max_epochs=EPOCHS,
        barebones=True,
    )
    trainer.fit(model, DataLoader(TensorDataset(features, targets), batch_size=SAMPLES))

    alone = Regression()
    optimizer = alone.configure_optimizers()
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        alone.training_step([features, targets]).backward()
        optimizer.step()
    torch.testing.assert_close(model.weights, alone.weights)
    print(f"rank {trainer.global_rank} of {trainer.world_size} has the same weights as one process")


if __name__ == "__main__":
    main()
