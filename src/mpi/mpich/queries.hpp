#pragma once

#include "mpi/mpich/roles.hpp"

// The translations that have to ask Halyard, or to look at what it has answered.
namespace halyard::mpi::mpich {

// The lengths of the arrays of types in MPI_Alltoallw and its kin. Zero if the call will fail.
std::intptr_t peers_sent_to(Words all);
std::intptr_t peers(Words all);
std::intptr_t destinations(Words all);
std::intptr_t sources(Words all);

/// Makes the value of a predefined attribute MPICH's. `key` is ours.
void* attribute_out(int key, void* value);

struct GetAttribute {
  template <class Object>
  static int call(int (*get)(Object, int, void*, int*), int object, int key, void* value,
                  int* flag) {
    const int code = With<Usual, One<Key>>::call(get, object, key, value, flag);
    if (code == MPI_SUCCESS && *flag != 0) {
      void*& found = *static_cast<void**>(value);
      found = attribute_out(Key::in(key), found);
    }
    return code;
  }
};

struct GetContents {
  static int call(decltype(&MPI_Type_get_contents) get, int type, int most_integers,
                  int most_addresses, int most_types, int* integers, MPI_Aint* addresses,
                  MPI_Datatype* types);
  static int call(decltype(&MPI_Type_get_contents_c) get, int type, MPI_Count most_integers,
                  MPI_Count most_addresses, MPI_Count most_counts, MPI_Count most_types,
                  int* integers, MPI_Aint* addresses, MPI_Count* counts, MPI_Datatype* types);
};

struct GetErrorClass {
  static int call(decltype(&MPI_Error_class) get, int code, int* error_class);
};

/// MPICH's programs have less room for the name of a port.
struct GetPort {
  static int call(decltype(&MPI_Open_port) open, int info, char* port);
  static int call(decltype(&MPI_Lookup_name) look_up, const char* service, int info, char* port);
};

/// The standard has a library with another ABI than its own give -1 for both numbers.
struct GetAbiVersion {
  static int call(decltype(&MPI_Abi_get_version) get, int* version, int* subversion);
};

/// Raises an error with no object, and returns MPICH's code for it.
int refuse(int error_class, const char* subject, const char* reason);

}  // namespace halyard::mpi::mpich
