#pragma once

#include "mpi/mpich/roles.hpp"

// The functions that take callbacks. Halyard gets a callback of this library, whose state holds the
// program's. Its type says ours, but the program's callback takes MPICH's values.
namespace halyard::mpi::mpich {

struct CreateOperation {
  static int call(decltype(&MPI_Op_create), MPI_User_function* function, int commutes,
                  MPI_Op* made);
  static int call(decltype(&MPI_Op_create_c), MPI_User_function_c* function, int commutes,
                  MPI_Op* made);
  static int call(decltype(&MPIX_Op_create_x) create, MPIX_User_function_x* function,
                  MPIX_Destructor_function* destroy, int commutes, void* state, MPI_Op* made);
};

template <class Object>
struct CreateHandler {
  using Plain = void(Object*, int*, ...);
  using WithState = void(Object, int, void*);

  static int call(int (*)(Plain*, MPI_Errhandler*), Plain* function, MPI_Errhandler* made);
  static int call(int (*create)(WithState*, MPIX_Destructor_function*, void*, MPI_Errhandler*),
                  WithState* function, MPIX_Destructor_function* destroy, void* state,
                  MPI_Errhandler* made);
};

template <class Object>
struct CreateKey {
  using Copy = int(Object, int, void*, void*, void*, int*);
  using Delete = int(Object, int, void*, void*);

  static int call(int (*create)(Copy*, Delete*, int*, void*), Copy* copy, Delete* drop, int* key,
                  void* state);
};

struct StartRequest {
  static int call(decltype(&MPI_Grequest_start) start, MPI_Grequest_query_function* query,
                  MPI_Grequest_free_function* release, MPI_Grequest_cancel_function* cancel,
                  void* state, MPI_Request* made);
};

struct RegisterRepresentation {
  template <class Count>
  using Convert = int(void*, MPI_Datatype, Count, void*, MPI_Offset, void*);

  template <class Count>
  static int call(int (*add)(const char*, Convert<Count>*, Convert<Count>*,
                             MPI_Datarep_extent_function*, void*),
                  const char* name, Convert<Count>* read, Convert<Count>* write,
                  MPI_Datarep_extent_function* extent, void* state);
};

}  // namespace halyard::mpi::mpich
