"""Prints results that depend on the constants, callbacks and statuses of the ABI."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
results = [MPI.Query_thread(), world.Get_attr(MPI.IO), world.allreduce([rank])]

values = np.arange(4.0) + rank
world.Allreduce(MPI.IN_PLACE, values, MPI.MAX)
results.append(values.tolist())


def weigh(left, right, datatype):
    assert datatype == MPI.DOUBLE
    np.frombuffer(right)[:] += np.frombuffer(left) + 1


op = MPI.Op.Create(weigh, commute=False)
world.Scan(MPI.IN_PLACE, values, op)
op.Free()
results.append(values.tolist())

line = world.Create_cart([size], periods=[False])
before, after = line.Shift(0, 1)
got = np.full(8, -1.0)
statuses = [MPI.Status(), MPI.Status()]
requests = [line.Irecv(got, before, MPI.ANY_TAG), line.Isend(values, after, 5)]
MPI.Request.Waitall(requests, statuses)
first = statuses[0]
results += [line.topology, before, after, first.source, first.tag, first.Get_count(MPI.DOUBLE)]

block = MPI.INT.Create_subarray([4, 4], [2, 2], [1, 1], MPI.ORDER_FORTRAN)
base, combiner, parameters = block.decode()
results += [base.name, combiner, parameters]
block.Free()

key = MPI.Comm.Create_keyval(lambda comm, key, value: value + comm.size)
line.Set_attr(key, 40)
results.append(line.Dup().Get_attr(key))

try:
    world.Bcast(values, root=size)
except MPI.Exception as error:
    results.append(error.Get_error_class() == MPI.ERR_ROOT)

for each in world.gather(results) or []:
    print(each)
