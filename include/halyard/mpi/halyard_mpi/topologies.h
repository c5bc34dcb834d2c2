/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_TOPOLOGIES_H
#define HALYARD_MPI_TOPOLOGIES_H

/* clang-format off */
#define HALYARD_MPI_TOPOLOGIES(F, C) \
  F(int, Dims_create, (int, int, int*)) \
  F(int, Cart_create, (MPI_Comm, int, const int*, const int*, int, MPI_Comm*)) \
  F(int, Cart_sub, (MPI_Comm, const int*, MPI_Comm*)) \
  F(int, Cart_map, (MPI_Comm, int, const int*, const int*, int*)) \
  F(int, Cart_get, (MPI_Comm, int, int*, int*, int*)) \
  F(int, Cartdim_get, (MPI_Comm, int*)) \
  F(int, Cart_rank, (MPI_Comm, const int*, int*)) \
  F(int, Cart_coords, (MPI_Comm, int, int, int*)) \
  F(int, Cart_shift, (MPI_Comm, int, int, int*, int*)) \
  F(int, Topo_test, (MPI_Comm, int*))

#define HALYARD_MPI_GRAPHS(F, C) \
  F(int, Dist_graph_create, (MPI_Comm, int, const int*, const int*, const int*, const int*, \
    MPI_Info, int, MPI_Comm*)) \
  F(int, Dist_graph_create_adjacent, (MPI_Comm, int, const int*, const int*, int, const int*, \
    const int*, MPI_Info, int, MPI_Comm*)) \
  F(int, Dist_graph_neighbors, (MPI_Comm, int, int*, int*, int, int*, int*)) \
  F(int, Dist_graph_neighbors_count, (MPI_Comm, int*, int*, int*)) \
  F(int, Graph_create, (MPI_Comm, int, const int*, const int*, int, MPI_Comm*)) \
  F(int, Graph_get, (MPI_Comm, int, int, int*, int*)) \
  F(int, Graph_map, (MPI_Comm, int, const int*, const int*, int*)) \
  F(int, Graph_neighbors, (MPI_Comm, int, int, int*)) \
  F(int, Graph_neighbors_count, (MPI_Comm, int, int*)) \
  F(int, Graphdims_get, (MPI_Comm, int*, int*))

#define HALYARD_MPI_NEIGHBOUR_COLLECTIVES(F, C) \
  F(int, Ineighbor_allgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  C(Ineighbor_allgather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_allgatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm, MPI_Request*)) \
  C(Ineighbor_allgatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_alltoall, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  C(Ineighbor_alltoall, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_alltoallv, (const void*, const int*, const int*, MPI_Datatype, void*, \
    const int*, const int*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  C(Ineighbor_alltoallv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_alltoallw, (const void*, const int*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Request*)) \
  C(Ineighbor_alltoallw, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Request*)) \
  F(int, Neighbor_allgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Neighbor_allgather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm)) \
  F(int, Neighbor_allgather_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_allgather_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, \
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_allgatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm)) \
  C(Neighbor_allgatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm)) \
  F(int, Neighbor_allgatherv_init, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_allgatherv_init, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_alltoall, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Neighbor_alltoall, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm)) \
  F(int, Neighbor_alltoall_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_alltoall_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_alltoallv, (const void*, const int*, const int*, MPI_Datatype, void*, \
    const int*, const int*, MPI_Datatype, MPI_Comm)) \
  C(Neighbor_alltoallv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm)) \
  F(int, Neighbor_alltoallv_init, (const void*, const int*, const int*, MPI_Datatype, void*, \
    const int*, const int*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_alltoallv_init, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_alltoallw, (const void*, const int*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm)) \
  C(Neighbor_alltoallw, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm)) \
  F(int, Neighbor_alltoallw_init, (const void*, const int*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_alltoallw_init, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Info, \
    MPI_Request*))

#define HALYARD_MPI_ALL_TOPOLOGIES(F, C) \
  HALYARD_MPI_TOPOLOGIES(F, C) \
  HALYARD_MPI_GRAPHS(F, C) \
  HALYARD_MPI_NEIGHBOUR_COLLECTIVES(F, C)
/* clang-format on */

#endif
