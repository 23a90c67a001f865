"""A parameter server on PyTorch RPC: workers pull the weights from the ps role, and push gradients to it.

Run it with:

    cd examples && gorun --job pytorch_rpc.yaml -H node1,node2
"""

import os
import threading

import torch
from torch.distributed import rpc

STEPS = 100
TRUTH = torch.tensor([2.0, -3.0, 0.5])

weights = torch.zeros(3)  # only the server's copy changes
lock = threading.Lock()


def pull() -> torch.Tensor:
    with lock:
        return weights.clone()


def push(gradient: torch.Tensor) -> None:
    with lock:
        weights.sub_(0.05 * gradient)


def work(index: int) -> None:
    torch.manual_seed(index)
    for _ in range(STEPS):
        features = torch.randn(32, 3)
        current = rpc.rpc_sync("ps0", pull).requires_grad_()
        (features @ current - features @ TRUTH).square().mean().backward()
        rpc.rpc_sync("ps0", push, args=(current.grad,))
    torch.testing.assert_close(rpc.rpc_sync("ps0", pull), TRUTH, atol=0.01, rtol=0)
    print(f"worker {index} found the true weights on the server")


def main() -> None:
    role, index = os.environ["ROLE_NAME"], int(os.environ["ROLE_RANK"])
    rpc.init_rpc(f"{role}{index}", rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"]))
    if role == "worker":
        work(index)
    rpc.shutdown()  # the server answers calls here, until every worker has come this far


if __name__ == "__main__":
    main()
