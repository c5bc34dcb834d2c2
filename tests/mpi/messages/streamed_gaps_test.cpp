#include <sys/resource.h>

#include <algorithm>

#include "mpi/messages/support.hpp"

namespace test {
namespace {

using Octets = std::vector<unsigned char>;

Octets numbered_octets(std::size_t size) {
  Octets octets(size);
  for (std::size_t i = 0; i < size; ++i) octets[i] = static_cast<unsigned char>(1 + (i % 251));
  return octets;
}

/// Runs of `run` bytes, each followed by a gap of 3. The type nests them, 7 to a row.
struct Runs {
  Runs(int its_run, std::size_t least) : run{static_cast<std::size_t>(its_run)} {
    rows = static_cast<int>((least / (7 * run)) + 1);
    MPI_Datatype row = MPI_DATATYPE_NULL;
    MPI_Type_vector(7, its_run, its_run + 3, MPI_BYTE, &row);
    MPI_Type_create_hvector(rows, 1, MPI_Aint{7} * (its_run + 3), row, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&row);
  }
  Runs(const Runs&) = delete;
  Runs& operator=(const Runs&) = delete;
  ~Runs() { MPI_Type_free(&type); }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(rows) * 7 * run; }

  /// The memory whose first packed bytes these are. All others are zero.
  [[nodiscard]] Octets holding(const Octets& packed) const {
    Octets memory(size() / run * (run + 3));
    for (std::size_t i = 0; i < std::min(packed.size(), size()); ++i)
      memory[i + (i / run * 3)] = packed[i];
    return memory;
  }

  std::size_t run;
  int rows = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
};

MPI_CASE(runs_of_every_length_are_packed_and_unpacked) {
  for (int run = 1; run < 70; ++run) {
    const Runs runs{run, 500};
    const Octets expected = numbered_octets(runs.size());
    Octets packed(runs.size());
    const int size = static_cast<int>(runs.size());
    int position = 0;
    MPI_Pack(runs.holding(expected).data(), 1, runs.type, packed.data(), size, &position,
             MPI_COMM_WORLD);
    Octets memory = runs.holding({});
    position = 0;
    MPI_Unpack(packed.data(), size, &position, memory.data(), 1, runs.type, MPI_COMM_WORLD);
    EXPECT(packed == expected && memory == runs.holding(expected));
  }
}

enum class Arrival : unsigned char { awaited, unexpected, claimed };

/// Returns the receive's code.
int pass_on(const Runs& from, const Runs& to, Arrival arrival) {
  const Octets packed = numbered_octets(from.size());
  const Octets out = from.holding(packed);
  Octets in = to.holding({});
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Status status{};
  const auto post = [&] {
    MPI_Irecv(in.data(), 1, to.type, previous(), 0, MPI_COMM_WORLD, &receive);
  };
  if (arrival == Arrival::awaited) post();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Isend(out.data(), 1, from.type, next(), 0, MPI_COMM_WORLD, &send);
  if (arrival == Arrival::unexpected) {
    MPI_Probe(previous(), 0, MPI_COMM_WORLD, &status);
    EXPECT(count_in(status, MPI_BYTE) == std::ssize(packed));
    post();
  } else if (arrival == Arrival::claimed) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(previous(), 0, MPI_COMM_WORLD, &message, &status);
    MPI_Imrecv(in.data(), 1, to.type, &message, &receive);
  }
  const int code = MPI_Wait(&receive, &status);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  EXPECT(in == to.holding(packed));
  return code;
}

MPI_CASE(much_data_with_gaps_meets_another_type) {
  EXPECT(pass_on({8, 300'000}, {1500, 310'000}, Arrival::awaited) == MPI_SUCCESS);
}

void a_persistent_send_packs_anew_and_meets_plain_memory() {
  Ints out(std::size_t{2} * kLargeCount);
  MPI_Datatype type = spaced_int();
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Send_init(out.data(), kLargeCount, type, next(), 0, MPI_COMM_WORLD, &send);
  MPI_Type_free(&type);
  for (const int first : {1, 2}) {
    std::ranges::copy(spaced(counting(kLargeCount, first)), out.begin());
    MPI_Start(&send);
    EXPECT(received(kLargeCount, previous(), 0) == counting(kLargeCount, first));
    MPI_Wait(&send, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Start(&send);
  MPI_Cancel(&send);
  MPI_Status status{};
  MPI_Wait(&send, &status);
  int is_cancelled = 0;
  MPI_Test_cancelled(&status, &is_cancelled);
  EXPECT(is_cancelled == 1);
  MPI_Request_free(&send);
  MPI_Barrier(MPI_COMM_WORLD);
}

void plain_memory_is_unpacked_as_it_comes() {
  constexpr MPI_Aint size = kLargeCount * MPI_Aint{sizeof(int)};
  int* shared = nullptr;
  MPI_Alloc_mem(size, MPI_INFO_NULL, static_cast<void*>(&shared));
  Ints plain = counting(kLargeCount);
  std::ranges::copy(plain, shared);
  MPI_Datatype type = spaced_int();
  for (const int* out : {shared, plain.data()}) {
    Ints in(2 * plain.size(), -1);
    MPI_Sendrecv(out, kLargeCount, MPI_INT, next(), 0, in.data(), kLargeCount, type, previous(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(in == spaced(plain));
  }
  MPI_Type_free(&type);
  MPI_Free_mem(shared);
}

long peak_kibibytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// The sender's runs all lie in one place, so only a copy could take its memory.
void no_side_makes_a_whole_copy() {
  constexpr int run = 512;
  constexpr int count = 1 << 17;
  Octets memory(rank == 0 ? run : std::size_t{count} * (run + 1), 1);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, run, rank == 0 ? 0 : run + 1, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  const long before = peak_kibibytes();
  rank == 0 ? MPI_Send(memory.data(), 1, type, 1, 0, MPI_COMM_WORLD)
            : MPI_Recv(memory.data(), 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(peak_kibibytes() - before < count / 1024 * run / 2);
  MPI_Type_free(&type);
}

MPI_CASE_ON_ITS_OWN(streamed_promises) {
  const ErrorsReturn returned;
  for (const Arrival arrival : {Arrival::awaited, Arrival::unexpected, Arrival::claimed}) {
    // The sizes of a message that is eager or pushed, and of one that is pulled.
    for (const std::size_t size : {std::size_t{50'000}, std::size_t{420'000}}) {
      EXPECT(pass_on({13, size}, {3000, size + 100}, arrival) == MPI_SUCCESS);
      EXPECT_ERROR(MPI_ERR_TRUNCATE, pass_on({3000, size}, {40, size / 2}, arrival));
    }
    EXPECT(pass_on({5, 100}, {8, 50'000}, arrival) == MPI_SUCCESS);
  }
  ErrorsReturn::set(MPI_ERRORS_ARE_FATAL);
  a_persistent_send_packs_anew_and_meets_plain_memory();
  plain_memory_is_unpacked_as_it_comes();
  no_side_makes_a_whole_copy();
}

}  // namespace
}  // namespace test
