"""Horovod with PyTorch, checked against one process that trains on all the data.

gorun -np 4 -H node1:2,node2:2 examples/horovod_train.py
"""

from __future__ import annotations

import horovod.torch as hvd
import torch

SAMPLES = 240
STEPS = 30


def train(rank: int, size: int, *, distributed: bool) -> torch.nn.Module:
    torch.manual_seed(0)
    features = torch.randn(SAMPLES, 8, dtype=torch.double)[rank::size]
    targets = features.sum(dim=1, keepdim=True)

    torch.manual_seed(rank)  # ranks start with different weights, until the broadcast
    model = torch.nn.Linear(8, 1).double()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    if distributed:
        hvd.broadcast_parameters(model.state_dict(), root_rank=0)
        optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())

    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = (model(features) - targets).square().sum() * size / SAMPLES
        loss.backward()
        optimizer.step()
    return model


def main() -> None:
    hvd.init()
    print(
        f"rank {hvd.rank()}/{hvd.size()} local {hvd.local_rank()}/{hvd.local_size()}",
        f"cross {hvd.cross_rank()}/{hvd.cross_size()} on {'Gloo' if hvd.gloo_enabled() else 'MPI'}",
    )
    together = train(hvd.rank(), hvd.size(), distributed=True)
    alone = train(0, 1, distributed=False)
    torch.testing.assert_close(together.state_dict(), alone.state_dict())
    print(f"rank {hvd.rank()} of {hvd.size()} has the same weights as one process")


if __name__ == "__main__":
    main()
