#include <array>
#include <cstddef>
#include <string>

#include "mpi/harness.hpp"

namespace test {
namespace {

template <class... Arguments>
MPI_Datatype make(auto constructor, Arguments... arguments) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  constructor(arguments..., &type);
  return type;
}

/// The lower bound, the extent, and the true ones.
std::array<MPI_Aint, 4> bounds_of(MPI_Datatype type) {
  std::array<MPI_Aint, 4> bounds{};
  MPI_Type_get_extent(type, bounds.data(), &bounds[1]);
  MPI_Type_get_true_extent(type, &bounds[2], &bounds[3]);
  return bounds;
}

/// Checks where `count` elements lie, in ints from the buffer, by every way to move them. Frees it.
void expect_places(MPI_Datatype type, int count, const Ints& places) {
  constexpr int origin = 50;
  MPI_Type_commit(&type);
  const Ints source = counting(200, -origin);
  const int length = static_cast<int>(places.size());
  Ints packed(places.size() + 1, 99);
  int position = 0;
  MPI_Pack(&source[origin], count, type, packed.data(), 4 * (length + 1), &position,
           MPI_COMM_WORLD);
  EXPECT(position == 4 * length && packed.back() == 99);
  packed.pop_back();
  EXPECT(packed == places);

  Ints expected(source.size(), 999);
  for (const int place : places) expected.at(static_cast<std::size_t>(origin) + place) = place;
  Ints target(source.size(), 999);
  position = 0;
  MPI_Unpack(packed.data(), 4 * length, &position, &target[origin], count, type, MPI_COMM_WORLD);
  EXPECT(target == expected);
  target.assign(source.size(), 999);
  MPI_Sendrecv(&source[origin], count, type, next(), 0, &target[origin], count, type, previous(), 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(target == expected);
  MPI_Type_free(&type);
}

MPI_CASE(each_constructor_picks_its_elements) {
  expect_places(make(MPI_Type_contiguous, 2, MPI_INT), 2, {0, 1, 2, 3});
  expect_places(make(MPI_Type_contiguous, 0, MPI_INT), 3, {});
  expect_places(make(MPI_Type_vector, 2, 2, 3, MPI_INT), 2, {0, 1, 3, 4, 5, 6, 8, 9});
  expect_places(make(MPI_Type_vector_c, 3, 1, -1, MPI_INT), 2, {0, -1, -2, 3, 2, 1});
  expect_places(make(MPI_Type_create_hvector, 2, 1, 12, MPI_2INT), 1, {0, 1, 3, 4});
  const Ints lengths{2, 0, 1};
  expect_places(make(MPI_Type_indexed, 3, lengths.data(), Ints{4, 90, 3}.data(), MPI_INT), 2,
                {4, 5, 3, 7, 8, 6});
  expect_places(make(MPI_Type_indexed, 3, lengths.data(), Ints{3, 0, 5}.data(), MPI_INT), 2,
                {3, 4, 5, 6, 7, 8});
  const std::array<MPI_Aint, 3> bytes{-8, 40, 8};
  expect_places(make(MPI_Type_create_hindexed, 3, lengths.data(), bytes.data(), MPI_INT), 1,
                {-2, -1, 2});
  expect_places(make(MPI_Type_create_indexed_block, 2, 2, Ints{5, 1}.data(), MPI_INT), 1,
                {5, 6, 1, 2});
  expect_places(make(MPI_Type_create_hindexed_block, 2, 1, bytes.data(), MPI_INT), 1, {-2, 10});
  expect_places(make(MPI_Type_create_resized, MPI_INT, 0, -8), 3, {0, -2, -4});
  for (const int order : {MPI_ORDER_C, MPI_ORDER_FORTRAN}) {
    expect_places(make(MPI_Type_create_subarray, 2, Ints{3, 4}.data(), Ints{2, 2}.data(),
                       Ints{1, 2}.data(), order, MPI_INT),
                  2,
                  order == MPI_ORDER_C ? Ints{6, 7, 10, 11, 18, 19, 22, 23}
                                       : Ints{7, 8, 10, 11, 19, 20, 22, 23});
  }
}

MPI_CASE(resized_columns_transpose_a_matrix) {
  MPI_Datatype column = make(MPI_Type_vector, 2, 1, 3, MPI_INT);
  MPI_Datatype narrow = make(MPI_Type_create_resized, column, 0, 4);
  MPI_Type_free(&column);
  MPI_Datatype all = make(MPI_Type_contiguous, 3, narrow);
  EXPECT(bounds_of(narrow) == std::array<MPI_Aint, 4>{0, 4, 0, 16});
  EXPECT(bounds_of(all) == std::array<MPI_Aint, 4>{0, 12, 0, 24});
  expect_places(make(MPI_Type_dup, all), 1, {0, 3, 1, 4, 2, 5});
  expect_places(all, 1, {0, 3, 1, 4, 2, 5});
  expect_places(narrow, 3, {0, 3, 1, 4, 2, 5});
}

struct Particle {
  double mass = 0;
  std::array<int, 2> cell{};
  char kind = 0;

  bool operator==(const Particle&) const = default;
};

MPI_CASE(a_structure_is_padded_and_may_arrive_in_part) {
  const std::array<MPI_Aint, 3> offsets{0, offsetof(Particle, cell), offsetof(Particle, kind)};
  const std::array members{MPI_DOUBLE, MPI_INT, MPI_CHAR};
  MPI_Datatype type = committed(
      make(MPI_Type_create_struct, 3, Ints{1, 2, 1}.data(), offsets.data(), members.data()));
  int size = 0;
  MPI_Type_size(type, &size);
  EXPECT(size == 17 && bounds_of(type) == std::array<MPI_Aint, 4>{0, sizeof(Particle), 0, 17});

  const std::array<Particle, 2> out{{{1.5, {2, 3}, 'a'}, {4.5, {5, 6}, 'b'}}};
  std::array<std::byte, 34> packed{};
  MPI_Count position = 0;
  MPI_Pack_c(out.data(), 2, type, packed.data(), packed.size(), &position, MPI_COMM_WORLD);
  std::array<Particle, 2> in{};
  MPI_Status status;
  MPI_Sendrecv(packed.data(), 29, MPI_PACKED, next(), 0, in.data(), 2, type, previous(), 0,
               MPI_COMM_WORLD, &status);
  int elements = 0;
  MPI_Get_elements(&status, type, &elements);
  EXPECT(in[0] == out[0] && in[1] == Particle{4.5, {5, 0}, 0});
  EXPECT(elements == 6 && count_in(status, type) == MPI_UNDEFINED);
  MPI_Status_set_elements(&status, type, 8);
  EXPECT(count_in(status, type) == 2);
  MPI_Type_free(&type);
}

MPI_CASE(absolute_addresses_start_at_the_bottom) {
  int on_stack = rank;
  Ints on_heap{rank, rank};
  std::array<MPI_Aint, 2> addresses{};
  MPI_Get_address(&on_stack, addresses.data());
  MPI_Get_address(on_heap.data(), &addresses[1]);
  MPI_Datatype type =
      committed(make(MPI_Type_create_hindexed, 2, Ints{1, 2}.data(), addresses.data(), MPI_INT));
  MPI_Bcast(MPI_BOTTOM, 1, type, ranks - 1, MPI_COMM_WORLD);
  EXPECT(on_stack == ranks - 1 && on_heap == Ints(2, ranks - 1));
  MPI_Type_free(&type);
}

MPI_CASE(a_datatype_tells_how_it_was_made) {
  MPI_Datatype type = make(MPI_Type_create_hvector, 2, 3, 40, MPI_FLOAT);
  std::array<int, 4> envelope{};
  MPI_Type_get_envelope(type, envelope.data(), &envelope[1], &envelope[2], &envelope[3]);
  EXPECT(envelope == std::array<int, 4>{2, 1, 1, MPI_COMBINER_HVECTOR});
  Ints integers(2);
  MPI_Aint stride = 0;
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  MPI_Type_get_contents(type, 2, 1, 1, integers.data(), &stride, &inner);
  EXPECT(integers == Ints{2, 3} && stride == 40 && inner == MPI_FLOAT);
  std::string name(MPI_MAX_OBJECT_NAME, ' ');
  int length = 0;
  MPI_Type_get_name(inner, name.data(), &length);
  EXPECT(name.substr(0, static_cast<std::size_t>(length)) == "MPI_FLOAT");
  EXPECT(MPI_Type_fromint(MPI_Type_toint(type)) == type);
  MPI_Type_free(&type);
}

// MPICH sums no duplicate of a type.
MPI_CASE_ON_ITS_OWN(sum_of_a_decoded_duplicate) {
  MPI_Datatype duplicate = make(MPI_Type_dup, MPI_INT);
  MPI_Datatype outer = make(MPI_Type_dup, duplicate);
  MPI_Datatype decoded = MPI_DATATYPE_NULL;
  MPI_Type_get_contents(outer, 0, 0, 1, nullptr, nullptr, &decoded);
  MPI_Type_commit(&decoded);
  Ints terms{2, 3};
  MPI_Reduce_local(terms.data(), &terms[1], 1, decoded, MPI_SUM);
  EXPECT(terms[1] == 5);
  for (MPI_Datatype* type : {&duplicate, &outer, &decoded}) MPI_Type_free(type);
}

MPI_CASE(a_resized_type_gives_its_bounds_back_in_the_form_that_made_it) {
  using Counts = std::array<MPI_Count, 4>;
  const auto envelope_of = [](MPI_Datatype type) {
    Counts counts{};
    int combiner = 0;
    MPI_Type_get_envelope_c(type, counts.data(), &counts[1], &counts[2], &counts[3], &combiner);
    EXPECT(combiner == MPI_COMBINER_RESIZED);
    return counts;
  };
  MPI_Datatype plain = make(MPI_Type_create_resized, MPI_INT, -4, 12);
  MPI_Datatype large = make(MPI_Type_create_resized_c, MPI_INT, -4, 12);
  EXPECT(envelope_of(plain) == Counts{0, 2, 0, 1} && envelope_of(large) == Counts{0, 0, 2, 1});
  Counts bounds{};
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  MPI_Type_get_contents_c(large, 0, 0, 2, 1, nullptr, nullptr, bounds.data(), &inner);
  EXPECT(bounds == Counts{-4, 12} && inner == MPI_INT && bounds_of(large) == bounds_of(plain));
  MPI_Type_free(&plain);
  MPI_Type_free(&large);
}

MPI_CASE(a_size_beyond_an_int_is_undefined_only_for_an_int) {
  MPI_Datatype type = make(MPI_Type_contiguous_c, 3'000'000'000, MPI_DOUBLE);
  int small = 0;
  MPI_Count large = 0;
  MPI_Type_size(type, &small);
  MPI_Type_size_c(type, &large);
  EXPECT(small == MPI_UNDEFINED && large == 24'000'000'000);
  MPI_Type_free(&type);
}

}  // namespace
}  // namespace test
