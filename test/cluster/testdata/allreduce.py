"""allreduce.py sockets|pytorch FAULT RANK: all-reduce in a loop, until that rank has the fault."""

import os
import signal
import sys
import time

library, fault, culprit = sys.argv[1:]

if library == "pytorch":
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    close = dist.destroy_process_group

    def all_reduce():
        dist.all_reduce(torch.ones(1))
else:
    import train

    group = train.Group()

    def all_reduce():
        group.sum([1.0])
        for peer in group.peers:
            peer.settimeout(10)

    def close():
        for peer in group.peers:
            peer.close()


all_reduce()
print("up", flush=True)
for step in range(30000):
    all_reduce()
    time.sleep(0.01)
    if step == 10 and os.environ["RANK"] == culprit:
        if fault == "raises":
            raise ValueError("boom")
        if fault == "is-killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "closes-then-exits":
            close()
            time.sleep(2)
            sys.exit(3)
