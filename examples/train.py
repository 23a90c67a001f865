"""Data-parallel training with nothing but Python's standard library.

    gorun -np 4 examples/train.py

Each rank fits the same linear model to its own share of the data. After every step the ranks
average their gradients over TCP, so they all hold the same weights. They find each other through
the variables that torchrun sets, and gorun too.
"""

from __future__ import annotations

import os
import random
import socket
import struct
import sys
import time

TRUE_WEIGHTS = [2.0, -3.0, 0.5]
SAMPLES = 1024
STEPS = 100
LEARNING_RATE = 0.1


class Group:
    """All ranks of the job, joined in a star around rank 0."""

    def __init__(self) -> None:
        self.rank = int(os.environ.get("RANK", "0"))
        self.size = int(os.environ.get("WORLD_SIZE", "1"))
        self.peers: list[socket.socket] = []
        if self.size > 1:
            host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
            self.peers = accept(host, port, self.size - 1) if self.rank == 0 else [connect(host, port)]

    def sum(self, values: list[float]) -> list[float]:
        """Add up every rank's values, and give all ranks the result: an all-reduce."""
        if self.rank != 0:
            send(self.peers[0], values)
            return receive(self.peers[0], len(values))
        parts = [values] + [receive(peer, len(values)) for peer in self.peers]
        total = [sum(column) for column in zip(*parts)]
        for peer in self.peers:
            send(peer, total)
        return total


def accept(host: str, port: int, count: int) -> list[socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server(("", port), family=family, backlog=count) as server:
        return [server.accept()[0] for _ in range(count)]


def connect(host: str, port: int) -> socket.socket:
    deadline = time.monotonic() + 60
    while True:
        try:
            return socket.create_connection((host, port))
        except ConnectionRefusedError:  # rank 0 does not listen yet
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def send(peer: socket.socket, values: list[float]) -> None:
    peer.sendall(struct.pack(f"!{len(values)}d", *values))


def receive(peer: socket.socket, count: int) -> list[float]:
    data = b""
    while len(data) < 8 * count:
        chunk = peer.recv(8 * count - len(data))
        if not chunk:
            raise ConnectionError("Connection closed by peer")
        data += chunk
    return list(struct.unpack(f"!{count}d", data))


def predict(weights: list[float], features: list[float]) -> float:
    return sum(weight * feature for weight, feature in zip(weights, features))


def make_sample(number: int) -> tuple[list[float], float]:
    rng = random.Random(number)
    features = [rng.gauss(0, 1) for _ in TRUE_WEIGHTS]
    return features, predict(TRUE_WEIGHTS, features) + rng.gauss(0, 0.1)


def main() -> None:
    group = Group()
    shard = [make_sample(number) for number in range(group.rank, SAMPLES, group.size)]
    print(f"rank {group.rank} of {group.size} on {socket.gethostname()} has {len(shard)} samples")

    weights = [0.0] * len(TRUE_WEIGHTS)
    for step in range(STEPS):
        loss, gradient = 0.0, [0.0] * len(weights)
        for features, target in shard:
            error = predict(weights, features) - target
            loss += error**2 / SAMPLES
            gradient = [slope + 2 * error * feature / SAMPLES for slope, feature in zip(gradient, features)]
        loss, *gradient = group.sum([loss, *gradient])
        weights = [weight - LEARNING_RATE * slope for weight, slope in zip(weights, gradient)]
        if group.rank == 0 and step % 20 == 0:
            print(f"step {step:3} loss {loss:.4f}")

    if any(abs(weight - true) > 0.05 for weight, true in zip(weights, TRUE_WEIGHTS)):
        sys.exit(f"learned {weights}, but the data came from {TRUE_WEIGHTS}")
    if group.rank == 0:
        print("learned", ", ".join(f"{weight:.3f}" for weight in weights), "from data made with", TRUE_WEIGHTS)


if __name__ == "__main__":
    main()
