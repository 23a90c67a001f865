"""PyTorch DistributedDataParallel, checked against one process that trains on all the data.

    gorun -np 4 -H node1:2,node2:2 examples/pytorch_ddp.py

With --checkpoint FILE, on a disk that all hosts share, it goes on where it was stopped, at any size:

    gorun --max-restarts 3 -H node1:2,node2:2 examples/pytorch_ddp.py --checkpoint /shared/model.pt
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

SAMPLES = 240


def make_problem() -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)).double()
    features = torch.randn(SAMPLES, 8, dtype=torch.double)
    return model, features, features.sum(dim=1, keepdim=True).tanh()


def train_step(model: torch.nn.Module, features: torch.Tensor, targets: torch.Tensor, shares: int) -> None:
    # DDP averages over ranks, so this scale gives the mean over all samples even when shares differ in size.
    loss = (model(features) - targets).square().sum() * shares / SAMPLES
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.05 * parameter.grad


def save(model: torch.nn.Module, step: int, path: Path) -> None:
    partial = path.with_suffix(".partial")
    torch.save({"step": step, "model": model.state_dict()}, partial)
    partial.replace(path)  # a rank that is killed while it saves leaves the last checkpoint whole


def restore(model: torch.nn.Module, path: Path | None) -> int:
    if path is None or not path.exists():
        return 0
    checkpoint = torch.load(path)
    model.load_state_dict(checkpoint["model"])
    return int(checkpoint["step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--checkpoint", type=Path, help="save here after every step, and start from here")
    parser.add_argument("--pause", type=float, default=0, help="seconds to wait after each step, to try out faults")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    model, features, targets = make_problem()
    done = restore(model, options.checkpoint)
    print(f"rank {rank} of {size} starts after step {done}")

    parallel = DistributedDataParallel(model)
    for step in range(done + 1, options.steps + 1):
        train_step(parallel, features[rank::size], targets[rank::size], shares=size)
        if rank == 0 and options.checkpoint:
            save(model, step, options.checkpoint)
        if rank == 0 and step % 10 == 0:
            print(f"step {step} done")
        time.sleep(options.pause)
    dist.barrier()
    del parallel
    dist.destroy_process_group()

    alone, _, _ = make_problem()
    for _ in range(options.steps):
        train_step(alone, features, targets, shares=1)
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    loss = (model(features) - targets).square().mean().item()
    print(f"rank {rank} of {size} has the same weights as one process, loss {loss:.6f}")


if __name__ == "__main__":
    main()
