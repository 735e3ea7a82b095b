"""JAX's guide to several processes, in which initialize() takes no arguments."""

import jax
import numpy as np
from common import SAMPLES, report
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize()
sharding = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
samples = jax.make_array_from_callback((SAMPLES,), sharding, lambda part: np.arange(SAMPLES)[part])
ones = jax.make_array_from_process_local_data(sharding, np.ones(jax.local_device_count()))
devices = jax.jit(jax.grad(lambda weight, x: (weight * x).sum()))(1.0, ones)
report(devices, [sample for shard in samples.addressable_shards for sample in shard.data.tolist()])
