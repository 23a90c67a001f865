"""A PyTorch program as written for TonY, which reads INIT_METHOD, RANK and WORLD and averages its own gradients.

Run it with:

    gorun --framework pytorch -np 2 -H node1,node2 examples/pytorch_tony.py
"""

import os

import torch
import torch.distributed as dist

SAMPLES = 240


def train(rank: int, size: int) -> torch.Tensor:
    torch.manual_seed(0)
    features = torch.randn(SAMPLES, 4, dtype=torch.double)[rank::size]
    targets = features.sum(dim=1)
    weights = torch.zeros(4, dtype=torch.double, requires_grad=True)
    for _ in range(10):
        (gradient,) = torch.autograd.grad((features @ weights - targets).square().sum() / SAMPLES, weights)
        if size > 1:
            dist.all_reduce(gradient)
        weights = weights - 0.1 * gradient
    return weights


def main() -> None:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD"])
    dist.init_process_group("gloo", init_method=os.environ["INIT_METHOD"], rank=rank, world_size=size)
    torch.testing.assert_close(train(rank, size), train(0, 1))
    dist.barrier()
    dist.destroy_process_group()
    print(f"rank {rank} of {size} has the same weights as one process")


if __name__ == "__main__":
    main()
