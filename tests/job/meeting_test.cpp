// How ranks find each other.

#include <sys/socket.h>

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <deque>
#include <fstream>
#include <iterator>
#include <thread>

#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/temporary_folder.hpp"

namespace test {
namespace {

void join_by_variables(const Line& parent, const Arguments& arguments) {
  halyard::Settings settings;
  settings.connect_timeout = halyard::Settings::from_environment().connect_timeout;
  Side side{settings};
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
                        const std::string& seconds) {
    Arguments launcher = host.launcher();
    launcher.insert(launcher.end(),
                    {"env", "HALYARD_KEY=", "XDG_CONFIG_HOME=" + home.path(), "WORLD_SIZE=2",
                     "MASTER_ADDR=10.1.0.1", "MASTER_PORT=7000", "RANK=" + std::to_string(rank)});
    return Process{join_by_variables, {seconds}, launcher};
  };
  {
    const Process other = start(1, second, seconds_home, "120");
    // Rank 0 names a refusal only when its time is up, so it starts anew until rank 1 has called.
    std::string complaint;
    for (int seconds = 1; seconds < 64 && !contains(complaint, "was refused"); seconds *= 2)
      complaint = start(0, first, firsts_home, std::to_string(seconds)).hear();
    CHECK(contains(complaint, "10.1.0.2 was refused: the two sides do not have the same key"));
    CHECK(contains(other.hear(), "does not have the key from " + seconds_home.path()));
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

TEST_CASE("A join by torchrun's variables that times out names the likely causes and the cure") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  const Process master{join_by_variables, {"1"}, hosts.rank(0, 29500)};
  const Process other{join_by_variables, {"1"}, hosts.rank(1, 29600)};
  for (const std::string& message : {master.hear(), other.hear()}) {
    CAPTURE(message);
    for (const char* words : {"older Halyard", "UDP may be blocked", "set HALYARD_MASTER_PORT"})
      CHECK(contains(message, words));
  }
}

TEST_CASE("A rank that waits on the host of rank 0 does not keep the port of rank 0") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  hosts.first.run("echo 29500 29500 >/proc/sys/net/ipv4/ip_local_port_range");
  const Process rank{join_by_variables, {"1"}, hosts.rank(0, 29500, {"RANK=1"})};
  CHECK(contains(rank.hear(), "Connection refused"));
  // A socket that had kept the port would have received its own questions.
  hosts.first.run("grep -q '^Udp: 0 ' /proc/net/snmp");
}

TEST_CASE("Ranks meet although the route back from rank 0 takes another interface") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  hosts.first.link("back", "10.2.0.1/24", hosts.second, "10.2.0.2/24");
  const std::string no_filter =
      "for file in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$file; done\n";
  hosts.first.run(no_filter + "ip route add 10.3.0.2 via 10.2.0.2");
  hosts.second.run(no_filter +
                   "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore\n"
                   "echo 2 >/proc/sys/net/ipv4/conf/all/arp_announce\n"
                   "ip address add 10.3.0.2 dev lo\n"
                   "ip route add 10.1.0.3 dev wire src 10.3.0.2");
  const Process master{join_by_variables, {"60"}, hosts.rank(0, 29500)};
  CHECK(Process{join_by_variables, {"60"}, hosts.rank(1, 29500)}.hear() == "joined");
  CHECK(master.hear() == "joined");
}

// False unless a table of the process's host, such as "unix", shows those words within a minute.
bool await_socket(const Process& process, const std::string& table, const std::string& words) {
  const auto limit = std::chrono::steady_clock::now() + 60s;
  for (; std::chrono::steady_clock::now() < limit; std::this_thread::sleep_for(5ms)) {
    std::ifstream file{"/proc/" + std::to_string(process.id()) + "/net/" + table};
    if (contains(std::string{std::istreambuf_iterator{file}, {}}, words)) return true;
  }
  return false;
}

TEST_CASE("A stopped talker that is left over does not hold up the new ranks of its host") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  const Process left_over{join_by_variables, {"120"}, hosts.rank(1, 29500)};
  REQUIRE(await_socket(left_over, "unix", "halyard/talker/"));
  left_over.stop();
  const Process master{join_by_variables, {"60"}, hosts.rank(0, 29500)};
  const Process other{
      join_by_variables, {"60"}, hosts.rank(1, 29500, {"HALYARD_CONNECT_TIMEOUT=2s"})};
  CHECK(other.hear() == "joined");
  CHECK(master.hear() == "joined");
}

TEST_CASE("Both ends of a connection at a meeting probe for a silent host") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  const Process master{join_by_variables, {"120"}, hosts.rank(0, 29500, {"WORLD_SIZE=3"})};
  const Process other{join_by_variables, {"120"}, hosts.rank(1, 29500, {"WORLD_SIZE=3"})};
  // An established connection with empty queues, whose keep-alive timer runs.
  const std::string probing = " 01 00000000:00000000 02:";
  REQUIRE(await_socket(other, "unix", "halyard/talker/"));
  CHECK(await_socket(other, "tcp", probing));
  CHECK(await_socket(master, std::ifstream{"/proc/net/tcp6"} ? "tcp6" : "tcp", probing));
}

void answer_as_version_2(const Line& parent, const Arguments& /*arguments*/) {
  asio::io_context io;
  asio::ip::tcp::acceptor acceptor{io, {asio::ip::tcp::v4(), 7000}};
  asio::ip::tcp::socket caller = acceptor.accept();
  asio::write(caller, asio::buffer("HALYARD\n\2\0\0\0\0\0\0\0"s));
  parent.hear();
}

TEST_CASE("A rank 0 of another version is refused by name under torchrun") {
  REQUIRE_HOSTS()
  const TorchrunHosts hosts;
  const Process master{answer_as_version_2, {}, hosts.first.launcher()};
  const Process other{
      join_by_variables, {"120"}, hosts.rank(1, 29500, {"HALYARD_MASTER_PORT=7000"})};
  CHECK(contains(other.hear(), "rank 0 is another Halyard"));
}

// Plays the launcher for rank 0 of 17. Its five children say that they have called, and never do.
void serve_lost_children(const Line& line) {
  line.tell("cmd=response_to_init\ncmd=maxes vallen_max=1024\ncmd=my_kvsname kvsname=job\n");
  std::string heard;
  for (int round = 1; round <= 3; ++round) {
    while (!contains(heard, "cmd=put")) heard += line.hear();
    while (!heard.ends_with(".\n")) heard += line.hear();
    const std::string own = heard.substr(heard.rfind("value="));
    line.tell("cmd=put_result\n");
    for (heard.clear(); !contains(heard, "barrier_in");) heard += line.hear();
    line.tell("cmd=barrier_out\n");
    // First they have rank 0's locality. At last they have its version, "called", and no failure.
    const std::string theirs = round == 1 ? own : own.substr(0, 16) + "0100000000000000.\n";
    for (int child = 0; round != 2 && child < 5; ++child) line.tell("cmd=get_result " + theirs);
  }
  line.tell("cmd=finalize_ack\n");
}

TEST_CASE("A rank does not wait out the join for a child that is lost after its call") {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const halyard::FileDescriptor launcher{ends[0], "socketpair"};
  const halyard::FileDescriptor ranks_end{ends[1], "socketpair"};
  const Process rank{join_by_variables,
                     {"120"},
                     {"env", "PMI_FD=" + std::to_string(ends[1]), "PMI_RANK=0", "PMI_SIZE=17",
                      "HALYARD_CONNECT_TIMEOUT=100ms"}};
  serve_lost_children(Line{ends[0]});
  CHECK(contains(rank.hear(), "rank 1 has gone or stopped in the middle of its call"));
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
