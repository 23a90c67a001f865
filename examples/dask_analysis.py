"""Dask with a bare Client(): gorun starts the scheduler and the workers, and this script once.

Run it with:

    gorun --framework dask -np 8 -H hosts examples/dask_analysis.py --workers 8
"""

import argparse
import socket

from distributed import Client

CHUNK, CHUNKS = 10_000, 64


def sum_of_squares(chunk: int) -> int:
    return sum(n * n for n in range(chunk * CHUNK, (chunk + 1) * CHUNK))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, default=1, help="wait until this many have joined")
    options = parser.parse_args()

    with Client() as client:
        client.wait_for_workers(options.workers)
        total = client.submit(sum, client.map(sum_of_squares, range(CHUNKS))).result()
        hosts = client.run(socket.gethostname)
    last = CHUNK * CHUNKS - 1
    assert total == last * (last + 1) * (2 * last + 1) // 6, total
    print(f"{len(hosts)} workers on {', '.join(sorted(set(hosts.values())))} got the right sum")


if __name__ == "__main__":
    main()
