"""Accelerate with a bare Accelerator(), checked against one process that trains on all the data.

Run it with:

    gorun -np 2 -H node1,node2 examples/accelerate_train.py
"""

import torch
from accelerate import Accelerator

SAMPLES = 240


def make_model() -> torch.nn.Module:
    torch.manual_seed(0)
    return torch.nn.Linear(4, 1)


def train(model: torch.nn.Module, features: torch.Tensor, shares: int) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        ((model(features) - features.sum(dim=1, keepdim=True)).square().sum() * shares / SAMPLES).backward()
        optimizer.step()


def main() -> None:
    accelerator = Accelerator()
    rank, size = accelerator.process_index, accelerator.num_processes
    model = accelerator.prepare(make_model())
    features = torch.randn(SAMPLES, 4).to(accelerator.device)
    train(model, features[rank::size], shares=size)

    alone = make_model().to(accelerator.device)
    train(alone, features, shares=1)
    torch.testing.assert_close(list(model.parameters()), list(alone.parameters()))
    del model
    accelerator.wait_for_everyone()
    accelerator.free_memory()
    accelerator.end_training()
    print(f"rank {rank} of {size} has the same weights as one process")


if __name__ == "__main__":
    main()
