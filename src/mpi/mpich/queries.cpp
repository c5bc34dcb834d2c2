#include "mpi/mpich/queries.hpp"

#include <cstdio>
#include <cstring>

namespace halyard::mpi::mpich {
namespace {

MPI_Comm comm_in(Words all) { return Handle<MPI_Comm>::in(static_cast<int>(all[8])); }

struct Degrees {
  int in = 0;
  int out = 0;
};

Degrees degrees_of(MPI_Comm comm) {
  int topology = MPI_UNDEFINED;
  int number = 0;
  Degrees degrees;
  HALYARD_MPI_FORWARDED(MPI_Topo_test)(comm, &topology);
  if (topology == MPI_CART) {
    HALYARD_MPI_FORWARDED(MPI_Cartdim_get)(comm, &number);
    degrees.in = degrees.out = 2 * number;
  } else if (topology == MPI_GRAPH) {
    HALYARD_MPI_FORWARDED(MPI_Comm_rank)(comm, &number);
    HALYARD_MPI_FORWARDED(MPI_Graph_neighbors_count)(comm, number, &degrees.in);
    degrees.out = degrees.in;
  } else if (topology == MPI_DIST_GRAPH) {
    HALYARD_MPI_FORWARDED(MPI_Dist_graph_neighbors_count)(comm, &degrees.in, &degrees.out, &number);
  }
  return degrees;
}

/// Converts the constants among the integers that describe a subarray or a distributed array.
int convert_contents(int code, int type, int* integers) {
  if (code != MPI_SUCCESS) return code;
  MPI_Count count = 0;
  MPI_Count others = 0;
  int combiner = 0;
  HALYARD_MPI_FORWARDED(MPI_Type_get_envelope_c)
  (Handle<MPI_Datatype>::in(type), &count, &others, &others, &others, &combiner);
  if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return code;
  // Counted from the end, the layout is the same for a type that was made with large counts.
  int* order = integers + count - 1;
  *order = Number<kOrders>::out(*order);
  const std::ptrdiff_t dimensions = combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
  for (int* size = order - (2 * dimensions); size < order - dimensions; ++size) {
    *size = Number<kBlockSizes>::out(*size);
    size[-dimensions] = Number<kDistributions>::out(size[-dimensions]);
  }
  return code;
}

int with_room_for_port(char* port, auto get) {
  std::array<char, kPortLength.ours> name{};
  const int code = get(port == nullptr ? nullptr : name.data());
  if (code != MPI_SUCCESS || port == nullptr) return code;
  const std::size_t size = std::strlen(name.data()) + 1;
  if (std::cmp_greater(size, kPortLength.theirs))
    return refuse(MPI_ERR_PORT, "the port's name", "is too long for MPICH's ABI");
  std::memcpy(port, name.data(), size);
  return code;
}

/// The address of MPICH's form of the value, if that is in the table.
void* constant_at(const auto& table, void* value) {
  for (const Constant& constant : table) {
    if (constant.ours == *static_cast<int*>(value)) return const_cast<int*>(&constant.theirs);
  }
  return value;
}

}  // namespace

std::intptr_t peers(Words all) {
  int is_inter = 0;
  int size = 0;
  if (HALYARD_MPI_FORWARDED(MPI_Comm_test_inter)(comm_in(all), &is_inter) != MPI_SUCCESS) return 0;
  (is_inter != 0 ? HALYARD_MPI_FORWARDED(MPI_Comm_remote_size)
                 : HALYARD_MPI_FORWARDED(MPI_Comm_size))(comm_in(all), &size);
  return size;
}

std::intptr_t peers_sent_to(Words all) {
  return Address::in(reinterpret_cast<void*>(all[0])) == MPI_IN_PLACE ? 0 : peers(all);
}

std::intptr_t destinations(Words all) { return degrees_of(comm_in(all)).out; }
std::intptr_t sources(Words all) { return degrees_of(comm_in(all)).in; }

void* attribute_out(int key, void* value) {
  if (key == MPI_HOST || key == MPI_IO) return constant_at(kRanks, value);
  if (key == MPI_WIN_CREATE_FLAVOR || key == MPI_WIN_MODEL)
    return constant_at(kWindowTraits, value);
  if (key != MPI_LASTUSEDCODE) return value;
  static constinit std::atomic<int> last_used = 0;
  last_used = Code::out(*static_cast<int*>(value));
  return &last_used;
}

int GetContents::call(decltype(&MPI_Type_get_contents) get, int type, int most_integers,
                      int most_addresses, int most_types, int* integers, MPI_Aint* addresses,
                      MPI_Datatype* types) {
  using Get = With<Usual, Usual, Usual, Usual, Usual, Usual, Array<argument<3>>>;
  return convert_contents(
      Get::call(get, type, most_integers, most_addresses, most_types, integers, addresses, types),
      type, integers);
}

int GetContents::call(decltype(&MPI_Type_get_contents_c) get, int type, MPI_Count most_integers,
                      MPI_Count most_addresses, MPI_Count most_counts, MPI_Count most_types,
                      int* integers, MPI_Aint* addresses, MPI_Count* counts, MPI_Datatype* types) {
  using Get = With<Usual, Usual, Usual, Usual, Usual, Usual, Usual, Usual, Array<argument<4>>>;
  return convert_contents(Get::call(get, type, most_integers, most_addresses, most_counts,
                                    most_types, integers, addresses, counts, types),
                          type, integers);
}

int GetErrorClass::call(decltype(&MPI_Error_class) get, int code, int* error_class) {
  const int result = With<One<Code>, One<Code>>::call(get, code, error_class);
  // A predefined code is its own class, also where two of MPICH's are one of ours.
  if (result == MPI_SUCCESS && code < kLastCode.theirs) *error_class = code;
  return result;
}

int GetPort::call(decltype(&MPI_Open_port) open, int info, char* port) {
  return with_room_for_port(port, [&](char* room) { return With<>::call(open, info, room); });
}

int GetPort::call(decltype(&MPI_Lookup_name) look_up, const char* service, int info, char* port) {
  return with_room_for_port(port,
                            [&](char* room) { return With<>::call(look_up, service, info, room); });
}

int GetAbiVersion::call(decltype(&MPI_Abi_get_version) get, int* version, int* subversion) {
  const int code = With<>::call(get, version, subversion);
  if (code == MPI_SUCCESS) *version = *subversion = -1;
  return code;
}

int refuse(int error_class, const char* subject, const char* reason) {
  std::ignore = std::fprintf(stderr, "halyard: %s %s\n", subject, reason);
  HALYARD_MPI_FORWARDED(MPI_Comm_call_errhandler)(MPI_COMM_WORLD, error_class);
  return Code::out(error_class);
}

}  // namespace halyard::mpi::mpich
