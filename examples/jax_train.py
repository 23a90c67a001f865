"""JAX with data sharded over processes, checked against one process that trains on all of it.

Run it with:

    gorun -np 2 -H node1,node2 examples/jax_train.py
"""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

SAMPLES = 240


def loss(weights: jax.Array, features: jax.Array) -> jax.Array:
    return ((features @ weights - features.sum(axis=1)) ** 2).mean()


def train(features: jax.Array) -> jax.Array:
    return jax.lax.fori_loop(0, 10, lambda _, w: w - 0.1 * jax.grad(loss)(w, features), jax.numpy.zeros(4))


def main() -> None:
    jax.distributed.initialize()
    features = np.random.default_rng(0).normal(size=(SAMPLES, 4)).astype(np.float32)
    mesh = Mesh(jax.devices(), "samples")
    by_sample, everywhere = NamedSharding(mesh, PartitionSpec("samples")), NamedSharding(mesh, PartitionSpec())
    sharded = jax.make_array_from_callback(features.shape, by_sample, lambda rows: features[rows])
    weights = jax.jit(train, out_shardings=everywhere)(sharded)
    np.testing.assert_allclose(weights, jax.jit(train)(features), atol=1e-5)
    print(f"process {jax.process_index()} of {jax.process_count()} has the same weights as one process")


if __name__ == "__main__":
    main()
