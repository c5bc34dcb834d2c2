"""Writes columns of an HDF5 file from all ranks, and reads rows back."""

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
columns = np.s_[:, 4 * rank : 4 * rank + 4]
mine = np.arange(400).reshape(100, 4) * (rank + 1)

with h5py.File("columns.h5", "w", driver="mpio", comm=world) as file:
    file.attrs["ranks"] = size
    file.create_dataset("independent", (100, 4 * size), "i8")[columns] = mine
    for name, options in (("plain", {}), ("packed", {"chunks": (25, 3), "compression": "gzip"})):
        data = file.create_dataset(name, (100, 4 * size), "f8", **options)
        with data.collective:
            data[columns] = mine / 8

with h5py.File("columns.h5", "r", driver="mpio", comm=world) as file:
    results = [int(file.attrs["ranks"])]
    for name in sorted(file):
        data = file[name]
        with data.collective:
            results.append((name, data[rank::size].sum(axis=0).tolist()))

for each in world.gather(results) or []:
    print(each)
