"""Wait for a signal, take 3 s over a checkpoint, and say which signals came and whether a data loader outlived them."""

import signal
import subprocess
import time

received = []
for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
    signal.signal(number, lambda number, _: received.append(signal.Signals(number).name))

loader = subprocess.Popen(["sleep", "600"])
print("up", flush=True)
while not received:
    time.sleep(0.05)
time.sleep(3)
print(f"saved after {' '.join(received)}, loader {'alive' if loader.poll() is None else 'dead'}", flush=True)
