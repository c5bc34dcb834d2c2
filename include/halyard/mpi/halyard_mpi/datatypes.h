/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_DATATYPES_H
#define HALYARD_MPI_DATATYPES_H

/* clang-format off */
#define HALYARD_MPI_DATATYPES(F, C) \
  F(int, Type_contiguous, (int, MPI_Datatype, MPI_Datatype*)) \
  C(Type_contiguous, (MPI_Count, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_vector, (int, int, int, MPI_Datatype, MPI_Datatype*)) \
  C(Type_vector, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_hvector, (int, int, MPI_Aint, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_hvector, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_indexed, (int, const int*, const int*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_indexed, (MPI_Count, const MPI_Count*, const MPI_Count*, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_hindexed, (int, const int*, const MPI_Aint*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_hindexed, (MPI_Count, const MPI_Count*, const MPI_Count*, MPI_Datatype, \
    MPI_Datatype*)) \
  F(int, Type_create_indexed_block, (int, int, const int*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_indexed_block, (MPI_Count, MPI_Count, const MPI_Count*, MPI_Datatype, \
    MPI_Datatype*)) \
  F(int, Type_create_hindexed_block, (int, int, const MPI_Aint*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_hindexed_block, (MPI_Count, MPI_Count, const MPI_Count*, MPI_Datatype, \
    MPI_Datatype*)) \
  F(int, Type_create_struct, (int, const int*, const MPI_Aint*, const MPI_Datatype*, \
    MPI_Datatype*)) \
  C(Type_create_struct, (MPI_Count, const MPI_Count*, const MPI_Count*, const MPI_Datatype*, \
    MPI_Datatype*)) \
  F(int, Type_create_subarray, (int, const int*, const int*, const int*, int, MPI_Datatype, \
    MPI_Datatype*)) \
  C(Type_create_subarray, (int, const MPI_Count*, const MPI_Count*, const MPI_Count*, int, \
    MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_darray, (int, int, int, const int*, const int*, const int*, const int*, int, \
    MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_darray, (int, int, int, const MPI_Count*, const int*, const int*, const int*, int, \
    MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_resized, (MPI_Datatype, MPI_Aint, MPI_Aint, MPI_Datatype*)) \
  C(Type_create_resized, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Datatype*)) \
  F(int, Type_dup, (MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_commit, (MPI_Datatype*)) \
  F(int, Type_free, (MPI_Datatype*))

#define HALYARD_MPI_TYPE_QUERIES(F, C) \
  F(int, Type_size, (MPI_Datatype, int*)) \
  C(Type_size, (MPI_Datatype, MPI_Count*)) \
  F(int, Type_size_x, (MPI_Datatype, MPI_Count*)) \
  F(int, Type_get_extent, (MPI_Datatype, MPI_Aint*, MPI_Aint*)) \
  C(Type_get_extent, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_extent_x, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_true_extent, (MPI_Datatype, MPI_Aint*, MPI_Aint*)) \
  C(Type_get_true_extent, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_true_extent_x, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_envelope, (MPI_Datatype, int*, int*, int*, int*)) \
  C(Type_get_envelope, (MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*)) \
  F(int, Type_get_contents, (MPI_Datatype, int, int, int, int*, MPI_Aint*, MPI_Datatype*)) \
  C(Type_get_contents, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*, MPI_Aint*, \
    MPI_Count*, MPI_Datatype*)) \
  F(int, Type_get_value_index, (MPI_Datatype, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_match_size, (int, int, MPI_Datatype*))

#define HALYARD_MPI_PACKING(F, C) \
  F(int, Pack, (const void*, int, MPI_Datatype, void*, int, int*, MPI_Comm)) \
  C(Pack, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Count*, MPI_Comm)) \
  F(int, Unpack, (const void*, int, int*, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Unpack, (const void*, MPI_Count, MPI_Count*, void*, MPI_Count, MPI_Datatype, MPI_Comm)) \
  F(int, Pack_size, (int, MPI_Datatype, MPI_Comm, int*)) \
  C(Pack_size, (MPI_Count, MPI_Datatype, MPI_Comm, MPI_Count*)) \
  F(int, Pack_external, (const char*, const void*, int, MPI_Datatype, void*, MPI_Aint, MPI_Aint*)) \
  C(Pack_external, (const char*, const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, \
    MPI_Count*)) \
  F(int, Pack_external_size, (const char*, int, MPI_Datatype, MPI_Aint*)) \
  C(Pack_external_size, (const char*, MPI_Count, MPI_Datatype, MPI_Count*)) \
  F(int, Unpack_external, (const char*, const void*, MPI_Aint, MPI_Aint*, void*, int, \
    MPI_Datatype)) \
  C(Unpack_external, (const char*, const void*, MPI_Count, MPI_Count*, void*, MPI_Count, \
    MPI_Datatype))

#define HALYARD_MPI_FORTRAN_KINDS(F, C) \
  F(int, Type_create_f90_complex, (int, int, MPI_Datatype*)) \
  F(int, Type_create_f90_integer, (int, MPI_Datatype*)) \
  F(int, Type_create_f90_real, (int, int, MPI_Datatype*))

#define HALYARD_MPI_ALL_DATATYPES(F, C) \
  HALYARD_MPI_DATATYPES(F, C) \
  HALYARD_MPI_TYPE_QUERIES(F, C) \
  HALYARD_MPI_PACKING(F, C) \
  HALYARD_MPI_FORTRAN_KINDS(F, C)
/* clang-format on */

#endif
