// Who can reach a job, and what a job needs of the network.

#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/proxy.hpp"

namespace test {
namespace {

void pass_round(Rank& self) {
  const int next = (self.rank + 1) % self.size;
  int from = -1;
  self.world.sendrecv(self.rank, next, 0, from, (self.rank + self.size - 1) % self.size, 0);
  EXPECT((from + 1) % self.size == self.rank);
}

TEST_CASE("A job proves its own key, and is encrypted only between hosts") {
  EACH_LAYOUT(layout);
  const auto main = [](Rank& self) {
    const std::size_t ports = listening_ports().size();
    for (int other = 0; other < self.size; ++other) {
      if (other == self.rank) continue;
      const std::string description = self.world.connect(other).describe();
      const bool is_far = self.host_of(other) != self.host_of(self.rank);
      EXPECT(contains(description,
                      is_far || is_tcp(self.layout) ? "by the job's key" : "by the user id"));
      EXPECT(contains(description, is_far ? ", encrypted" : "not encrypted"));
    }
    // Between hosts there is also the port for notes.
    if (self.layout == Layout::two_hosts) EXPECT(ports == 2);
    if (self.layout != Layout::two_hosts && self.layout != Layout::tcp_by_ucx)
      EXPECT(ports == (self.layout == Layout::tcp ? 1U : 0U));
    self.world.barrier();
  };
  // The user's key plays no part.
  const Arguments keys{"HALYARD_KEY=the key of rank zero", "HALYARD_KEY=the key of rank one",
                       "HALYARD_KEY=the key of rank two", "HALYARD_KEY=the key of rank three"};
  CHECK(Job{layout, 4, main, 0, keys}.succeeded());
}

TEST_CASE("Strangers at the ranks' ports get nothing, and keep no rank out") {
  Job job{Layout::tcp, 5, [](Rank& self) {
            self.parent.tell(std::to_string(listening_ports().at(0)));
            self.run_until_told(self.parent);
            for (int other = 0; other < self.size; ++other) self.world.connect(other);
            pass_round(self);
            EXPECT(open_descriptors() < 128);
            self.world.barrier();
          }};
  Side side{{}};
  std::vector<asio::ip::tcp::socket> strangers;
  for (int rank = 0; rank < 5; ++rank) {
    const std::string port = job[rank].hear();
    CHECK(thrown_by([&] { side.worker.connect(":" + port); }).code == Error::wrong_key);
    for (int i = 0; i < 150; ++i)
      strangers.push_back(connect_raw(side, static_cast<std::uint16_t>(std::stoi(port)),
                                      i % 10 == 0 ? "junk" : ""));
  }
  job.tell_all();
  CHECK(job.succeeded());
}

TEST_CASE("Junk at a rank's port for notes changes nothing") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 4, [](Rank& self) {
            for (const std::uint16_t port : listening_ports()) {
              for (const std::size_t size : {1, 44, 5000}) {
                auto stranger = connect_raw(self, port, std::string(size, '\1'));
                if (size != 1) run_until_hung_up(self, stranger);
              }
            }
            pass_round(self);
            self.world.barrier();
          }};
  CHECK(job.succeeded());
}

// The hosts alternate, so ranks 0 and 1 are on different ones.
void fill_socket_to_sleeper(Rank& self) {
  static const Data data(200'000);
  if (self.rank < 2) self.world.connect(1 - self.rank);
  self.world.barrier();
  if (self.rank == 1) {
    for (int i = 0; i < 15; ++i)
      self.world.async_send(data, 0, 0, [](const error_code& /*error*/) {});
    self.run_for(50ms);
  }
  self.parent.tell();
}

TEST_CASE("A rank whose socket is full is told which rank died, and does not blame the messenger") {
  REQUIRE_HOSTS()
  Job job{Layout::two_hosts, 5, [](Rank& self) {
            fill_socket_to_sleeper(self);
            int value = 0;
            error_code error;
            if (self.rank != 1) self.parent.hear();
            for (int i = 0; i < 3 && self.rank == 0; ++i) self.world.send(value, 1, 1, error);
            self.world.receive(value, 3, 1, error);
            expect_error(error, Error::peer_lost, {"rank 3"});
            if (self.rank == 1) self.parent.tell();
            if (self.rank == 1) return;
            self.world.probe(1, 1, error);
            expect_error(error, Error::peer_closed, {"rank 1"});
            EXPECT(self.world.failed_ranks() == std::vector{3});
          }};
  job.hear_all();
  job[3].kill();
  job[1].hear();
  job[0].tell();
  CHECK((job[0].succeeded() && job[1].succeeded()));
}

}  // namespace
}  // namespace test
