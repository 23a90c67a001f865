"""Fails once between two all-reduces, and prints when."""

import os
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    if dist.get_rank() == 3:
        time.sleep(0.5)
        print("failing", time.time(), flush=True)
        os._exit(1)
    time.sleep(600)
print("reduced", time.time(), flush=True)
dist.destroy_process_group()
