"""Fit a line to data that is sharded over the devices of several processes.

Each device holds only one feature, so the weights come out right only if the gradients of all are summed.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

STEPS = 100
LEARNING_RATE = 0.1


@jax.jit
def step(weights: jax.Array, features: jax.Array, targets: jax.Array) -> jax.Array:
    gradient = jax.grad(lambda w: jnp.sum((features @ w - targets) ** 2))(weights)
    return weights - LEARNING_RATE * gradient


def main() -> None:
    jax.distributed.initialize()
    mesh = Mesh(np.array(jax.devices()), ("data",))

    def spread(whole: np.ndarray, *axes: str) -> jax.Array:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part])

    truth = np.arange(1, mesh.size + 1, dtype=np.float32)
    features, targets = spread(np.eye(mesh.size, dtype=np.float32), "data"), spread(truth, "data")
    weights = spread(np.zeros_like(truth))
    for _ in range(STEPS):
        weights = step(weights, features, targets).block_until_ready()

    learnt = [round(weight, 3) for weight in np.asarray(weights).tolist()]
    if learnt != truth.tolist():
        sys.exit(f"learnt {learnt} instead of {truth.tolist()}")
    print(f"learnt {learnt} on {jax.process_count()} processes")


if __name__ == "__main__":
    main()
