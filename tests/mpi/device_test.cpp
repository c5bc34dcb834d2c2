// Device pointers as MPI's buffers.

#include <dlfcn.h>

#include <array>
#include <halyard/memory/buffer.hpp>

#include "mpi/harness.hpp"

namespace test {
namespace {

halyard::Buffer uploaded(const Ints& values) {
  halyard::Buffer buffer{halyard::MemoryKind::device, values.size() * sizeof(int)};
  halyard::copy(buffer, values);
  return buffer;
}

Ints downloaded(const halyard::Buffer& buffer) {
  Ints values(buffer.size() / sizeof(int));
  halyard::copy(values, buffer);
  return values;
}

MPI_CASE(messages_go_between_devices_with_any_datatype) {
  MPI_Datatype type = spaced_int();
  for (const int count : {1, 5000, 300'000}) {
    const halyard::Buffer out = uploaded(counting(count, rank));
    halyard::Buffer in = uploaded(counting(count));
    MPI_Sendrecv(out.data(), count, MPI_INT, next(), 0, in.data(), count, MPI_INT, previous(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(downloaded(in) == counting(count, previous()));
  }
  halyard::Buffer gaps = uploaded(spaced(counting(100, rank)));
  MPI_Sendrecv_replace(gaps.data(), 100, type, next(), 0, previous(), 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  EXPECT(downloaded(gaps) == spaced(counting(100, previous())));
  MPI_Type_free(&type);
}

MPI_CASE(a_column_on_a_device_takes_one_launch) {
  constexpr int rows = 4096;
  constexpr int columns = 8;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(rows, 1, columns, MPI_INT, &column);
  MPI_Type_commit(&column);
  halyard::Buffer grid = uploaded(counting(rows * columns, rank));
  const auto count = reinterpret_cast<long (*)(const char*)>(
      ::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), "stand_in_count"));
  const auto calls = [&](const char* what) { return count == nullptr ? 0 : count(what); };
  const std::array before{calls("copies") + calls("kernels"), calls("look-ups")};
  MPI_Sendrecv(grid.data(), 1, column, next(), 0, static_cast<int*>(grid.data()) + 1, 1, column,
               previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(calls("copies") + calls("kernels") <= before[0] + 2 && calls("look-ups") < before[1] + 40);
  Ints expected = counting(rows * columns, rank);
  const Ints theirs = counting(rows * columns, previous());
  for (std::size_t i = 0; i < expected.size(); i += columns) expected[i + 1] = theirs[i];
  EXPECT(downloaded(grid) == expected);
  MPI_Type_free(&column);
}

MPI_CASE(a_device_takes_the_start_of_a_message_that_is_too_large) {
  const ErrorsReturn returned;
  for (const int count : {8, 300'000}) {
    const halyard::Buffer out = uploaded(counting(count, 1));
    halyard::Buffer in = uploaded(counting(count / 2));
    EXPECT_ERROR(MPI_ERR_TRUNCATE,
                 MPI_Sendrecv(out.data(), count, MPI_INT, next(), 0, in.data(), count / 2, MPI_INT,
                              previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT(downloaded(in) == counting(count / 2, 1));
  }
}

void add(void* in, void* in_and_out, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) static_cast<int*>(in_and_out)[i] += static_cast<int*>(in)[i];
}

MPI_CASE(collectives_reduce_and_gather_on_devices) {
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create(add, 1, &own);
  constexpr int each = 30'000;
  const auto all = static_cast<std::size_t>(each) * ranks;
  for (MPI_Op op : {MPI_SUM, own}) {
    halyard::Buffer data = uploaded(Ints(all, 1));
    MPI_Allreduce(MPI_IN_PLACE, data.data(), each * ranks, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Reduce_local(Ints(all, 1).data(), data.data(), each * ranks, MPI_INT, op);
    EXPECT(downloaded(data) == Ints(all, ranks + 1));
    MPI_Reduce_scatter_block(MPI_IN_PLACE, data.data(), each, MPI_INT, op, MPI_COMM_WORLD);
    Ints gathered(all);
    MPI_Allgather(data.data(), each, MPI_INT, gathered.data(), each, MPI_INT, MPI_COMM_WORLD);
    EXPECT(gathered == Ints(all, ranks * (ranks + 1)));
  }
  MPI_Op_free(&own);
}

}  // namespace
}  // namespace test
