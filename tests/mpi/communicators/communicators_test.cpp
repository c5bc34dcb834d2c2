#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <string>

#include "mpi/harness.hpp"

namespace test {
namespace {

/// The members' ranks in the world, as a collective finds them. Frees the communicator.
Ints members_of(MPI_Comm comm) {
  if (comm == MPI_COMM_NULL) return {};
  int size = 0;
  MPI_Comm_size(comm, &size);
  Ints members(static_cast<std::size_t>(size));
  MPI_Allgather(&rank, 1, MPI_INT, members.data(), 1, MPI_INT, comm);
  MPI_Comm_free(&comm);
  return members;
}

MPI_Group world_group() {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &group);
  return group;
}

/// Frees the group.
Ints group_members(MPI_Group group) {
  int size = 0;
  MPI_Group_size(group, &size);
  Ints members(static_cast<std::size_t>(size));
  MPI_Group world = world_group();
  if (size != 0)
    MPI_Group_translate_ranks(group, size, counting(size).data(), world, members.data());
  MPI_Group_free(&world);
  MPI_Group_free(&group);
  return members;
}

template <class Handle, class... Arguments>
Handle make(auto constructor, Arguments... arguments) {
  Handle made{};
  constructor(arguments..., &made);
  return made;
}

/// The ranks of this parity, falling.
Ints falling(int parity) {
  Ints members;
  for (int member = ranks; member-- > 0;) {
    if (member % 2 == parity) members.push_back(member);
  }
  return members;
}

MPI_CASE(new_communicators_have_the_right_members) {
  EXPECT(members_of(make<MPI_Comm>(MPI_Comm_split, MPI_COMM_WORLD, rank % 2, -rank)) ==
         falling(rank % 2));
  const bool is_last = rank + 1 == ranks;
  const Ints others = is_last ? Ints{} : counting(ranks - 1);
  EXPECT(members_of(make<MPI_Comm>(MPI_Comm_split, MPI_COMM_WORLD, is_last ? MPI_UNDEFINED : 5,
                                   0)) == others);
  const int type = is_last ? int{MPI_UNDEFINED} : int{MPI_COMM_TYPE_SHARED};
  const Ints near =
      members_of(make<MPI_Comm>(MPI_Comm_split_type, MPI_COMM_WORLD, type, 0, MPI_INFO_NULL));
  EXPECT(near == others);

  MPI_Group world = world_group();
  const Ints own = falling(rank % 2);
  auto half = make<MPI_Group>(MPI_Group_incl, world, static_cast<int>(own.size()), own.data());
  EXPECT(members_of(make<MPI_Comm>(MPI_Comm_create, MPI_COMM_WORLD, half)) == own);
  // Only the even ranks call it, and their messages meet no receive of the program's.
  MPI_Request request = MPI_REQUEST_NULL;
  int in = -1;
  MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  if (rank % 2 == 0)
    EXPECT(members_of(make<MPI_Comm>(MPI_Comm_create_group, MPI_COMM_WORLD, half, 7)) == own);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(&rank, 1, MPI_INT, next(), 7, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(in == previous());
  MPI_Group_free(&half);
  MPI_Group_free(&world);
}

MPI_CASE(a_copy_is_congruent_and_has_messages_of_its_own) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
  MPI_Comm_set_errhandler(copy, MPI_ERRORS_ARE_FATAL);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  auto reversed = make<MPI_Comm>(MPI_Comm_split, copy, 0, -rank);
  EXPECT(make<int>(MPI_Comm_compare, copy, copy) == MPI_IDENT);
  EXPECT(make<int>(MPI_Comm_compare, copy, MPI_COMM_WORLD) == MPI_CONGRUENT);
  EXPECT(make<int>(MPI_Comm_compare, copy, reversed) == (ranks == 1 ? MPI_CONGRUENT : MPI_SIMILAR));
  EXPECT(make<int>(MPI_Comm_compare, copy, MPI_COMM_SELF) ==
         (ranks == 1 ? MPI_CONGRUENT : MPI_UNEQUAL));
  MPI_Isend(&rank, 1, MPI_INT, next(), 0, copy, &request);
  MPI_Probe(previous(), 0, copy, MPI_STATUS_IGNORE);
  int flag = 1;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
  EXPECT(flag == 0);
  MPI_Recv(&flag, 1, MPI_INT, previous(), 0, copy, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  std::string name(MPI_MAX_OBJECT_NAME, ' ');
  MPI_Comm_set_name(copy, "solver");
  EXPECT(make<int>(MPI_Comm_get_name, copy, name.data()) == 6 && name.starts_with("solver"));
  EXPECT(make<int>(MPI_Comm_get_name, MPI_COMM_WORLD, name.data()) == 14);
  MPI_Comm_free(&reversed);
  MPI_Comm_free(&copy);
}

MPI_CASE(groups_follow_the_rules_of_ordered_sets) {
  MPI_Group world = world_group();
  int range[1][3] = {{falling(0).front(), 0, -2}};
  auto even = make<MPI_Group>(MPI_Group_range_incl, world, 1, range);
  const Ints odd_falling = falling(1);
  const Ints odd{odd_falling.rbegin(), odd_falling.rend()};
  Ints both = falling(0);
  both.insert(both.end(), odd.begin(), odd.end());
  EXPECT(group_members(make<MPI_Group>(MPI_Group_range_excl, world, 1, range)) == odd);
  EXPECT(group_members(make<MPI_Group>(MPI_Group_difference, world, even)) == odd);
  EXPECT(group_members(make<MPI_Group>(MPI_Group_union, even, world)) == both);
  EXPECT(group_members(make<MPI_Group>(MPI_Group_intersection, even, world)) == falling(0));
  EXPECT(group_members(make<MPI_Group>(MPI_Group_excl, world, 1, Ints{0}.data())) ==
         counting(ranks - 1, 1));
  EXPECT(make<MPI_Group>(MPI_Group_difference, even, world) == MPI_GROUP_EMPTY);
  EXPECT(make<int>(MPI_Group_rank, even) ==
         (rank % 2 == 0 ? (range[0][0] - rank) / 2 : MPI_UNDEFINED));
  MPI_Group_free(&even);
  MPI_Group_free(&world);
}

MPI_CASE(dimensions_are_as_equal_as_they_can_be) {
  const auto filled = [](int size, Ints lengths) {
    MPI_Dims_create(size, static_cast<int>(lengths.size()), lengths.data());
    return lengths;
  };
  EXPECT(filled(72, {0, 0}) == Ints{9, 8} && filled(7, {0, 0}) == Ints{7, 1});
  EXPECT(filled(6, {0, 3, 0}) == Ints{2, 3, 1} && filled(1, {0, 0}) == Ints{1, 1});
  EXPECT(filled(24, {0, 0, 0}) == Ints{4, 3, 2});
}

/// The least difference between the largest and the smallest of `count` factors, by trying all.
int least_spread(int product, int count, int smallest = 0, int at_least = 1) {
  if (count == 1)
    return product < at_least ? INT_MAX : product - (smallest == 0 ? product : smallest);
  int least = INT_MAX;
  for (int factor = at_least; factor <= product / factor; ++factor) {
    if (product % factor != 0) continue;
    least = std::min(least, least_spread(product / factor, count - 1,
                                         smallest == 0 ? factor : smallest, factor));
  }
  return least;
}

MPI_CASE(no_other_dimensions_differ_less) {
  // Other libraries only come close.
  std::string library(MPI_MAX_LIBRARY_VERSION_STRING, ' ');
  make<int>(MPI_Get_library_version, library.data());
  if (ranks != 1 || !library.starts_with("Halyard")) return;
  const auto spread = [](int size, int axes) {
    Ints lengths(static_cast<std::size_t>(axes));
    MPI_Dims_create(size, axes, lengths.data());
    EXPECT(std::ranges::is_sorted(lengths, std::greater{}));
    EXPECT(std::accumulate(lengths.begin(), lengths.end(), 1L, std::multiplies{}) == size);
    return lengths.front() - lengths.back();
  };
  for (int axes = 1; axes <= 6; ++axes) {
    for (int size = 1; size <= 6000; ++size) EXPECT(spread(size, axes) == least_spread(size, axes));
  }
  // The ints with the most divisors and the most factorisations, and one with a large prime.
  for (const int size : {2'095'133'040, 2'090'188'800, 1 << 30, 1021 * 2'096'640}) {
    for (int axes = 1; axes <= 33; ++axes) spread(size, axes);
  }
  EXPECT(spread(1 << 30, 30) == 0 && spread(2'095'133'040, 100'000) == 18);
}

MPI_CASE(a_grid_knows_its_neighbours_and_its_rows) {
  const int columns = std::min(ranks, 2);
  const int rows = ranks / columns;
  auto grid = make<MPI_Comm>(MPI_Cart_create, MPI_COMM_WORLD, 2, Ints{rows, columns}.data(),
                             Ints{1, 0}.data(), 0);
  EXPECT((grid == MPI_COMM_NULL) == (rank >= rows * columns));
  if (grid == MPI_COMM_NULL) return;
  auto copy = make<MPI_Comm>(MPI_Comm_dup, grid);
  Ints all(6);
  MPI_Cart_get(copy, 2, all.data(), &all[2], &all[4]);
  EXPECT(all == Ints{rows, columns, 1, 0, rank / columns, rank % columns});
  EXPECT(make<int>(MPI_Topo_test, copy) == MPI_CART &&
         make<int>(MPI_Topo_test, MPI_COMM_WORLD) == MPI_UNDEFINED);
  EXPECT(make<int>(MPI_Cart_rank, copy, Ints{-1, 0}.data()) == (rows - 1) * columns);
  int source = 0;
  EXPECT(make<int>(MPI_Cart_shift, copy, 0, 1, &source) == (rank + columns) % (rows * columns));
  EXPECT(make<int>(MPI_Cart_shift, copy, 1, 1, &source) ==
         ((rank % columns) + 1 == columns ? MPI_PROC_NULL : rank + 1));
  EXPECT(source == (rank % columns == 0 ? MPI_PROC_NULL : rank - 1));
  auto row = make<MPI_Comm>(MPI_Cart_sub, copy, Ints{0, 1}.data());
  EXPECT(make<int>(MPI_Cartdim_get, row) == 1 &&
         members_of(row) == counting(columns, rank - (rank % columns)));
  MPI_Comm_free(&copy);
  MPI_Comm_free(&grid);
}

int copy_the_next(MPI_Comm /*comm*/, int /*key*/, void* /*state*/, void* value, void* copy,
                  int* flag) {
  *static_cast<int**>(copy) = static_cast<int*>(value) + 1;
  *flag = 1;
  return MPI_SUCCESS;
}

int note_deletion(MPI_Comm /*comm*/, int /*key*/, void* value, void* deleted) {
  static_cast<Ints*>(deleted)->push_back(*static_cast<int*>(value));
  return MPI_SUCCESS;
}

MPI_CASE(attributes_are_copied_and_deleted_by_their_keys) {
  Ints values = counting(3);
  Ints deleted;
  Ints keys(3);
  MPI_Comm_create_keyval(copy_the_next, note_deletion, keys.data(), &deleted);
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[1], nullptr);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[2], nullptr);
  auto comm = make<MPI_Comm>(MPI_Comm_dup, MPI_COMM_SELF);
  for (const int key : keys) MPI_Comm_set_attr(comm, key, values.data());
  MPI_Comm_set_attr(comm, keys[0], &values[1]);
  auto copy = make<MPI_Comm>(MPI_Comm_dup, comm);
  const auto value_at = [](MPI_Comm owner, int key) {
    int* value = nullptr;
    return make<int>(MPI_Comm_get_attr, owner, key, static_cast<void*>(&value)) == 0 ? -1 : *value;
  };
  EXPECT(value_at(copy, keys[0]) == 2 && value_at(copy, keys[1]) == 0 &&
         value_at(copy, keys[2]) == -1);
  EXPECT(value_at(MPI_COMM_WORLD, MPI_TAG_UB) >= 32767);
  MPI_Comm_delete_attr(comm, keys[0]);
  for (int& key : keys) MPI_Comm_free_keyval(&key);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&comm);
  EXPECT(deleted == values && keys[0] == MPI_KEYVAL_INVALID);
}

MPI_CASE(info_keeps_its_keys_in_order) {
  auto info = make<MPI_Info>(MPI_Info_create);
  for (const char* key : {"b", "a", "c"}) MPI_Info_set(info, key, "old");
  MPI_Info_set(info, "a", "longer");
  MPI_Info_delete(info, "b");
  auto copy = make<MPI_Info>(MPI_Info_dup, info);
  MPI_Info_free(&info);
  std::string text(MPI_MAX_INFO_KEY, ' ');
  MPI_Info_get_nthkey(copy, 1, text.data());
  EXPECT(make<int>(MPI_Info_get_nkeys, copy) == 2 && text.starts_with('c'));
  int room = 4;
  EXPECT(make<int>(MPI_Info_get_string, copy, "a", &room, text.data()) == 1);
  EXPECT(room == 7 && text.starts_with("lon") && text[3] == '\0');
  EXPECT(make<int>(MPI_Info_get_string, copy, "b", &room, text.data()) == 0);
  MPI_Info_free(&copy);
}

}  // namespace
}  // namespace test
