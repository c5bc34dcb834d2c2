#include <algorithm>
#include <array>

#include "mpi/topologies/rings.hpp"

namespace test {
namespace {

Ints joined_blocks(const Ints& values, int count) {
  Ints all;
  for (const int value : values) all.insert(all.end(), static_cast<std::size_t>(count), value);
  return all;
}

MPI_CASE(opposite_faces_meet_on_short_periodic_axes) {
  const Ints lengths{ranks, 1};
  const Ints periodic{1, 1};
  MPI_Comm torus = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 2, lengths.data(), periodic.data(), 0, &torus);
  for (const int count : {0, 1, 3000, 100'000}) {
    const Ints faces = joined_blocks(counting(4, 10 * rank), count);
    Ints halo(faces.size() + 1, -1);
    MPI_Neighbor_alltoall(faces.empty() ? &rank : faces.data(), count, MPI_INT, halo.data(), count,
                          MPI_INT, torus);
    EXPECT(halo.back() == -1);
    halo.pop_back();
    EXPECT(halo ==
           joined_blocks({(10 * previous()) + 1, 10 * next(), (10 * rank) + 3, (10 * rank) + 2},
                         count));
  }
  MPI_Comm_free(&torus);
}

MPI_CASE(the_block_of_an_absent_neighbour_is_not_touched) {
  MPI_Comm line = line_of_ranks(0);
  MPI_Datatype type = spaced_int();
  const int left = rank == 0 ? -1 : previous();
  const int right = rank == ranks - 1 ? -1 : next();
  const Ints own{rank, rank};
  Ints halo(8, -1);
  MPI_Neighbor_allgather(own.data(), 2, MPI_INT, halo.data(), 2, type, line);
  EXPECT(halo == spaced({left, left, right, right}));

  const std::array<MPI_Count, 2> counts{2, 2};
  const std::array<MPI_Aint, 2> offsets{2, 0};
  std::ranges::fill(halo, -1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ineighbor_allgatherv_c(own.data(), 2, MPI_INT, halo.data(), counts.data(), offsets.data(),
                             type, line, &request);
  MPI_Type_free(&type);
  MPI_Comm_free(&line);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(halo == spaced({right, right, left, left}));
}

MPI_CASE(a_halo_is_exchanged_within_one_array) {
  // The columns of a matrix of 2 by 4. The outer two are the halo.
  MPI_Comm ring = line_of_ranks(1);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 4, MPI_INT, &column);
  const std::array types{committed(column), column};
  const Ints ones{1, 1};
  const std::array<MPI_Aint, 2> inner{0, sizeof(int)};
  const std::array<MPI_Aint, 2> outer{0, 3 * sizeof(int)};
  Ints matrix = counting(8, 10 * rank);
  MPI_Neighbor_alltoallw(&matrix[1], ones.data(), inner.data(), types.data(), matrix.data(),
                         ones.data(), outer.data(), types.data(), ring);
  const int left = 10 * previous();
  const int own = 10 * rank;
  const int right = 10 * next();
  EXPECT(matrix ==
         Ints{left + 2, own + 1, own + 2, right + 1, left + 6, own + 5, own + 6, right + 5});
  MPI_Type_free(&column);
  MPI_Comm_free(&ring);
}

MPI_CASE(repeated_edges_keep_their_order) {
  const Ints sources(3, previous());
  const Ints destinations(3, next());
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 3, sources.data(), MPI_UNWEIGHTED, 3,
                                 destinations.data(), MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
  const Ints counts{100'000, 1, 2};
  const Ints offsets{3, 2, 0};
  const Ints sent = counting(100'003, rank);
  Ints received(sent.size());
  MPI_Neighbor_alltoallv(sent.data(), counts.data(), offsets.data(), MPI_INT, received.data(),
                         counts.data(), offsets.data(), MPI_INT, comm);
  EXPECT(received == counting(100'003, previous()));
  MPI_Comm_free(&comm);
}

MPI_CASE(exchanges_run_beside_messages_collectives_and_duplicates) {
  if (ranks == 1) return;  // No message would be sent, and MPICH 5.0 never ends the wait.
  MPI_Comm ring = line_of_ranks(1);
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(ring, &copy);
  std::array<MPI_Request, 4> requests{};
  int message = -1;
  MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, ring, &requests[3]);
  const Ints own{rank, 100 + rank, 200 + rank};
  std::array<Ints, 3> halos{Ints(2), Ints(2), Ints(2)};
  // Odd ranks start the duplicate's exchange first.
  for (const std::size_t i : rank % 2 == 0 ? std::array{0U, 1U, 2U} : std::array{2U, 0U, 1U}) {
    MPI_Ineighbor_allgather(&own[i], 1, MPI_INT, halos.at(i).data(), 1, MPI_INT,
                            i == 2 ? copy : ring, &requests.at(i));
  }
  MPI_Barrier(ring);
  MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
  for (int base = 0; const Ints& halo : halos) {
    EXPECT(halo == Ints{base + previous(), base + next()});
    base += 100;
  }
  MPI_Send(&ranks, 1, MPI_INT, next(), 0, ring);
  MPI_Wait(&requests[3], MPI_STATUS_IGNORE);
  EXPECT(message == ranks);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&ring);
}

MPI_CASE(persistent_exchanges_start_in_any_order) {
  MPI_Comm ring = line_of_ranks(1);
  MPI_Datatype type = spaced_int();
  int own = 0;
  Ints faces(8, -1);
  Ints gathered(2);
  Ints halo(4);
  std::array<MPI_Request, 2> requests{};
  MPI_Neighbor_allgather_init(&own, 1, MPI_INT, gathered.data(), 1, MPI_INT, ring, MPI_INFO_NULL,
                              requests.data());
  MPI_Neighbor_alltoall_init(faces.data(), 2, type, halo.data(), 2, MPI_INT, ring, MPI_INFO_NULL,
                             &requests[1]);
  MPI_Type_free(&type);
  for (int round = 0; round < 3; ++round) {
    own = round + rank;
    std::ranges::copy(spaced(counting(4, 10 * own)), faces.begin());
    MPI_Start(&requests.at(static_cast<std::size_t>(own % 2)));
    MPI_Start(&requests.at(static_cast<std::size_t>((own + 1) % 2)));
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    const int left = round + previous();
    const int right = round + next();
    EXPECT(gathered == Ints{left, right});
    EXPECT(halo == Ints{(10 * left) + 2, (10 * left) + 3, 10 * right, (10 * right) + 1});
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  MPI_Comm_free(&ring);
}

}  // namespace
}  // namespace test
