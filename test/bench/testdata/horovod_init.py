"""Prints the time before and after hvd.init()."""

import time

import horovod.torch as hvd

print("imported", time.time(), flush=True)
hvd.init()
print("initialised", time.time(), flush=True)
