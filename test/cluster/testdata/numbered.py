"""numbered.py COUNT line-by-line|in-blocks: print numbered lines of 99 bytes, then make the file written.RANK."""

import os
import sys

count, mode = int(sys.argv[1]), sys.argv[2]
with open(1, "wb", buffering=0 if mode == "line-by-line" else 4096) as stdout:
    for number in range(count):
        stdout.write(b"%08d%s\n" % (number, b"." * 90))
open(f"written.{os.environ['RANK']}", "w").close()
