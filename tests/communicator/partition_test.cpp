// A job whose hosts are cut off from each other.
#include <thread>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::Communicator;

// Frames in either direction then go to a hardware address that their receiver does not have.
constexpr const char* kCut =
    "ip link set wire alias $(cat /sys/class/net/wire/address) arp off address 2:0:0:0:0:9";
constexpr const char* kMend = "ip link set wire arp on address $(cat /sys/class/net/wire/ifalias)";

const Arguments& short_peer_timeout() {
  static const Arguments variables(6, "HALYARD_PEER_TIMEOUT=2s");
  return variables;
}

void shrink_to_own_host(Rank& me) {
  error_code error;
  while (!error) me.world.barrier(error);
  EXPECT(error == Error::peer_lost || error == Error::revoked);
  me.world.revoke();
  Communicator rest = me.world.shrink();
  int sum = me.rank;
  rest.allreduce(sum, halyard::sum);
  EXPECT(rest.size() == 3 && sum == (me.rank < 3 ? 0 + 1 + 2 : 3 + 4 + 5));
  me.meet();
  rest.barrier();
  EXPECT(rest.failed_ranks().empty());
}

TEST_CASE("After a cut link each side shrinks to itself") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 6,
          [](Rank& me) {
            me.world.barrier();
            me.meet();
            shrink_to_own_host(me);
          },
          0, short_peer_timeout()};
  job.hear_all();
  job.first_host().run(kCut);
  job.tell_all();
  job.hear_all();
  job.first_host().run(kMend);
  job.tell_all();
  CHECK(job.succeeded());
}

TEST_CASE("Ranks that come back after they were given up are told so and harm nobody") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 6,
          [](Rank& me) {
            me.world.barrier();
            me.parent.tell();
            me.parent.hear();
            if (me.rank < 3) return shrink_to_own_host(me);
            // Rank 4 has never been connected to the first host.
            int value = 0;
            error_code error;
            // A pause right after the broken connection has been noticed must not spoil the
            // inquest.
            while (me.rank == 3 && me.world.failed_ranks().empty())
              me.world.probe(1, 0, {.timeout = 0s}, error);
            if (me.rank == 3) std::this_thread::sleep_for(500ms);
            me.world.receive(value, 1, 0, error);
            const std::string told = "given up on rank " + std::to_string(me.rank);
            expect_error(error, Error::peer_lost, {told});
            me.world.shrink(error);
            expect_error(error, Error::peer_lost, {told});
          },
          0, short_peer_timeout()};
  job.hear_all();
  job.first_host().run(kCut);
  for (const int rank : {0, 1, 2}) job[rank].tell();
  for (const int rank : {0, 1, 2}) job[rank].hear();
  job.first_host().run(kMend);
  for (const int rank : {3, 4, 5}) {
    job[rank].tell();
    CHECK(job[rank].succeeded());
  }
  for (const int rank : {0, 1, 2}) job[rank].tell();
  for (const int rank : {0, 1, 2}) CHECK(job[rank].succeeded());
}

}  // namespace
}  // namespace test
