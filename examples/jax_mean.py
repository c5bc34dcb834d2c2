"""JAX's CPU collectives on Halyard.

export MPITRAMPOLINE_LIB=PREFIX/lib/libhalyard_mpitrampoline.so
halyard-run -n 2 python jax_mean.py [HOST:PORT]
"""

import os
import sys
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray


def join(coordinator: str) -> None:
    """The processes find each other at `coordinator`, which rank 0 serves."""
    jax.config.update("jax_cpu_collectives_implementation", "mpi")
    jax.distributed.initialize(
        coordinator,
        num_processes=int(os.environ["PMI_SIZE"]),
        process_id=int(os.environ["PMI_RANK"]),
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
    )


def on_each_rank(
    function: Callable[[jax.Array], jax.Array], own: NDArray[np.generic]
) -> NDArray[np.generic]:
    """Runs `function` on each rank's array, with collectives over the axis "ranks"."""
    mesh = Mesh(np.array(jax.devices()), ("ranks",))
    by_rank = PartitionSpec("ranks")
    everyones = jax.make_array_from_process_local_data(NamedSharding(mesh, by_rank), own[None])
    mapped = jax.shard_map(
        lambda part: function(part[0])[None], mesh=mesh, in_specs=by_rank, out_specs=by_rank
    )
    return np.asarray(jax.jit(mapped)(everyones).addressable_data(0)[0])


if __name__ == "__main__":
    join(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7300")
    rank = np.array(jax.process_index(), np.float32)
    mean = on_each_rank(lambda own: jax.lax.pmean(own, "ranks"), rank)
    if jax.process_index() == 0:
        print(f"The mean of {jax.process_count()} ranks is {mean}")
