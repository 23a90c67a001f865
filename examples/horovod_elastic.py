"""Elastic Horovod: training goes on in place as hosts come and go.

    gorun -np 2 --min-np 2 --max-np 8 --host-discovery-script ./hosts.sh examples/horovod_elastic.py

Every step uses all the data, however many ranks share it. So the weights must end as those of one
undisturbed process, and the program checks that they do.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import horovod.torch as hvd
import torch

SAMPLES = 240


def make_problem() -> tuple[torch.nn.Module, torch.optim.Optimizer, torch.Tensor]:
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 1).double()
    # The rate is low so that every step still matters, and a lost or doubled one shows in the check.
    return model, torch.optim.SGD(model.parameters(), lr=0.001), torch.randn(SAMPLES, 8, dtype=torch.double)


def train_step(model: torch.nn.Module, optimizer: torch.optim.Optimizer, features: torch.Tensor, shares: int) -> None:
    optimizer.zero_grad()
    loss = (model(features) - features.sum(dim=1, keepdim=True)).square().sum() * shares / SAMPLES
    loss.backward()
    optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds to wait after each step")
    parser.add_argument("--stop-file", type=Path, help="end early once rank 0 sees this file")
    options = parser.parse_args()

    hvd.init()
    model, optimizer, features = make_problem()
    optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())

    def train(state: hvd.elastic.TorchState) -> None:
        print(f"rank {hvd.rank()} of {hvd.size()} starts after step {state.step}")
        while state.step < options.steps:
            if options.stop_file and hvd.broadcast_object(options.stop_file.exists(), name="stop"):
                return
            train_step(model, optimizer, features[hvd.rank() :: hvd.size()], shares=hvd.size())
            state.step += 1
            state.commit()
            if hvd.rank() == 0 and state.step % 10 == 0:
                print(f"step {state.step} done by {hvd.size()} ranks")
            time.sleep(options.pause)

    state = hvd.elastic.TorchState(model, optimizer, step=0)
    hvd.elastic.run(train)(state)

    alone, optimizer_alone, _ = make_problem()
    for _ in range(state.step):
        train_step(alone, optimizer_alone, features, shares=1)
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    print(f"rank {hvd.rank()} of {hvd.size()} has the same weights as one process after {state.step} steps")


if __name__ == "__main__":
    main()
