"""Checks each of JAX's collectives on every rank. usage: jax_collectives.py HOST:PORT"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_mean import join, on_each_rank

join(sys.argv[1])
rank, ranks = jax.process_index(), jax.process_count()
ring = [(source, (source + 1) % ranks) for source in range(ranks)]


def after_large_computation(own):
    """XLA runs such a computation, and so the collective, off the main thread."""
    matrix = jnp.full((600, 600), own[0, 0] * 0 + 1, jnp.float32)
    return own * ((matrix @ matrix @ matrix).max() > 0).astype(own.dtype)


def check(collective, expected, everyones):
    for first in (lambda own: own, after_large_computation):
        result = on_each_rank(lambda own, first=first: collective(first(own)), everyones[rank])
        np.testing.assert_array_equal(result, expected)


for dtype, width in ((np.float32, 3), (np.int32, 100_000)):
    data = (np.arange(ranks * ranks * width) * 7 % 1009).reshape(ranks, ranks, width).astype(dtype)
    check(lambda own: lax.psum(own, "ranks"), data.sum(0), data)
    check(lambda own: lax.pmax(own, "ranks"), data.max(0), data)
    check(lambda own: lax.all_gather(own, "ranks"), data, data)
    check(lambda own: lax.psum_scatter(own, "ranks"), data.sum(0)[rank], data)
    check(lambda own: lax.ppermute(own, "ranks", ring), data[rank - 1], data)
    check(lambda own: lax.all_to_all(own, "ranks", 0, 0), data[:, rank], data)

with open("/proc/self/maps") as maps:
    assert "libhalyard.so" in maps.read()
print(f"rank {rank} of {ranks}")
