// How ranks find each other.

#include <sys/socket.h>

#include <array>
#include <boost/asio/ip/tcp.hpp>

#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/temporary_folder.hpp"

namespace test {
namespace {

void join_by_variables(const Line& parent, const Arguments& arguments) {
  Side side{{}};
  const std::chrono::seconds timeout{std::stoi(arguments[0])};
  const Thrown thrown =
      thrown_by([&] { halyard::join(side.worker, {.timeout = timeout}).barrier(); });
  parent.tell(thrown.code ? thrown.what : "joined");
}

TEST_CASE("Hosts that meet by torchrun's variables need the same key file") {
  REQUIRE_HOSTS()
  const Host first;
  const Host second{&first};
  first.link("wire", "10.1.0.1/24", second, "10.1.0.2/24");
  const TemporaryFolder firsts_home;
  const TemporaryFolder seconds_home;
  const auto start = [](int rank, const Host& host, const TemporaryFolder& home,
                        const char* seconds) {
    Arguments launcher = host.launcher();
    launcher.insert(launcher.end(),
                    {"env", "HALYARD_KEY=", "XDG_CONFIG_HOME=" + home.path(), "WORLD_SIZE=2",
                     "MASTER_ADDR=10.1.0.1", "MASTER_PORT=7000", "RANK=" + std::to_string(rank)});
    return Process{join_by_variables, {seconds}, launcher};
  };
  {
    const Process master = start(0, first, firsts_home, "5");
    const std::string refusal = start(1, second, seconds_home, "60").hear();
    CHECK(contains(refusal, "does not have the key from " + seconds_home.path()));
    CHECK(contains(master.hear(), "10.1.0.2 was refused: the two sides do not have the same key"));
  }
  const Process master = start(0, first, firsts_home, "60");
  const Process other = start(1, second, firsts_home, "60");
  CHECK(master.hear() == "joined");
  CHECK(other.hear() == "joined");
}

// Holds a TCP port as torch's store does, and tells whether anybody has called there.
void hold_stores_port(const Line& parent, const Arguments& arguments) {
  asio::io_context io;
  asio::ip::tcp::acceptor store{
      io, {asio::ip::tcp::v4(), static_cast<std::uint16_t>(std::stoi(arguments[0]))}};
  store.non_blocking(true);
  parent.tell();
  parent.hear();
  error_code error;
  store.accept(error);
  EXPECT(error == asio::error::would_block);
}

void join_and_compare_jobs(const Line& /*parent*/, const Arguments& arguments) {
  Side side{{}};
  const int own = std::stoi(arguments[0]);
  int sum = own;
  halyard::join(side.worker).allreduce(sum, halyard::sum);
  EXPECT(sum == 2 * own);
}

/// Two hosts, on which ranks start with torchrun's variables.
struct TorchrunHosts {
  TorchrunHosts() {
    first.link("wire", "10.1.0.1/24", second, "10.1.0.2/24");
    // The answer to a question must come from the address that was asked.
    first.run("ip address add 10.1.0.3/24 dev wire");
  }

  [[nodiscard]] Arguments rank(int number, int port, const Arguments& more = {}) const {
    Arguments words = (number == 0 ? first : second).launcher();
    words.insert(words.end(),
                 {"env", "WORLD_SIZE=2", "MASTER_ADDR=10.1.0.3", "TORCHELASTIC_RUN_ID=none",
                  "RANK=" + std::to_string(number), "MASTER_PORT=" + std::to_string(port)});
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  Host first;
  Host second{&first};
};

TEST_CASE("Jobs on neighbouring ports meet neither each other nor torch's stores") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  std::deque<Process> processes;
  for (const char* port : {"29500", "29501", "29502"})
    processes.emplace_back(hold_stores_port, Arguments{port}, hosts.first.launcher()).hear();
  // Each rank 1 starts before the other job's rank 0.
  for (const auto& [rank, port] : {std::pair{1, 29500}, {0, 29501}, {1, 29501}, {0, 29500}}) {
    processes.emplace_back(join_and_compare_jobs, Arguments{std::to_string(port)},
                           hosts.rank(rank, port));
  }
  for (std::size_t rank = 3; rank < processes.size(); ++rank) CHECK(processes[rank].succeeded());
  for (std::size_t store = 0; store < 3; ++store) {
    processes[store].tell();
    CHECK(processes[store].succeeded());
  }
}

TEST_CASE("HALYARD_MASTER_PORT is a TCP port and does not bring two jobs together") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  const Arguments port{"HALYARD_MASTER_PORT=7000"};
  const Process master{join_by_variables, {"120"}, hosts.rank(0, 29500, port)};
  CHECK(contains(Process{join_by_variables, {"120"}, hosts.rank(1, 29501, port)}.hear(),
                 "turned rank 1 away"));
  hosts.first.run("test $(cat /proc/net/udp* | grep -vc local_address) = 0");
  CHECK(Process{join_by_variables, {"120"}, hosts.rank(1, 29500, port)}.hear() == "joined");
  CHECK(master.hear() == "joined");
}

TEST_CASE("A rank of another version is refused by name in a small job and in a large one") {
  const int size = GENERATE(2, 40);
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const halyard::FileDescriptor launcher{ends[0], "socketpair"};
  const halyard::FileDescriptor ranks_end{ends[1], "socketpair"};
  // The launcher's replies. Rank 0's value is "+" and version 2.
  const std::string replies =
      "cmd=response_to_init\ncmd=maxes vallen_max=1024\ncmd=my_kvsname kvsname=job\n"
      "cmd=put_result\n";
  const std::string later = "cmd=barrier_out\ncmd=get_result value=2B02000000.\ncmd=finalize_ack\n";
  const Process rank{join_by_variables,
                     {"120"},
                     {"env", "PMI_FD=" + std::to_string(ends[1]), "PMI_RANK=1",
                      "PMI_SIZE=" + std::to_string(size)}};
  const Line line{ends[0]};
  line.tell(replies);
  for (std::string heard; !contains(heard, "barrier_in");) heard += line.hear();
  line.tell(later);
  CHECK(contains(rank.hear(), "rank 0 is another Halyard"));
}

}  // namespace
}  // namespace test
