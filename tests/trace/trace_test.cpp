// The trace of real processes, read as a viewer would.
#include <fcntl.h>

#include <csignal>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "core/file_descriptor.hpp"
#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/temporary_folder.hpp"

namespace test {
namespace {

using Json = nlohmann::json;

struct Slice {
  std::string name;
  int process = 0;
  int lane = 0;
  std::int64_t start = 0;
  std::int64_t end = INT64_MAX;
  Json arguments;
};

/// Reads a trace, and requires that its slices nest and that each end of an arrow lies in one.
class Trace {
 public:
  explicit Trace(const std::string& path) {
    std::ifstream file{path};
    const Json records = Json::parse(std::string{std::istreambuf_iterator{file}, {}} + ']');
    for (const Json& record : records) add(record);
    std::ranges::stable_sort(slices, {},
                             [](const Slice& s) { return std::tuple{s.process, s.lane, s.start}; });
    std::set<std::pair<int, std::int64_t>> starts;
    for (const Slice& slice : slices) {
      nest(slice);
      starts.emplace(slice.lane, slice.start);
    }
    for (const Json& record : records) {
      if (record["ph"] == "s") arrows[record["id"]].first = &operation_at(record);
      if (record["ph"] != "f") continue;
      arrows[record["id"]].second = &operation_at(record);
      // Perfetto would turn the arrow round if it landed on a slice that began before the send.
      REQUIRE(starts.contains({record["tid"].get<int>(), nanoseconds(record["ts"])}));
    }
  }

  [[nodiscard]] std::vector<Slice> of(int rank, const std::string& name) const {
    std::vector<Slice> found;
    std::ranges::copy_if(slices, std::back_inserter(found), [&](const Slice& slice) {
      return slice.name == name && rank_of(slice) == rank;
    });
    std::ranges::sort(found, {}, &Slice::start);
    return found;
  }

  [[nodiscard]] int rank_of(const Slice& slice) const {
    const std::string& name = names.at(slice.process);
    return name.starts_with("rank ") ? std::stoi(name.substr(5)) : -1;
  }

  /// The names of the phases of an operation, in order.
  [[nodiscard]] std::string phases_of(const Slice& whole) const {
    std::string phases;
    for (const Slice& slice : slices) {
      if (slice.process == whole.process && slice.lane == whole.lane && slice.start > whole.start &&
          slice.end <= whole.end && slice.name != "arrival")
        phases += slice.name + ' ';
    }
    return phases;
  }

  void require_whole_arrows(std::size_t count) const {
    REQUIRE(arrows.size() == count);
    for (const auto& [id, ends] : arrows) {
      const auto [send, receive] = ends;
      REQUIRE((send != nullptr && receive != nullptr));
      REQUIRE((send->name == "send" && receive->name == "receive" && send->start < receive->end));
      REQUIRE(send->arguments["bytes"] == receive->arguments["bytes"]);
      REQUIRE(send->arguments.value("peer", -1) == rank_of(*receive));
      REQUIRE(receive->arguments.value("peer", -1) == rank_of(*send));
    }
  }

  std::map<int, std::string> names;
  std::vector<Slice> slices;
  std::map<std::string, std::pair<const Slice*, const Slice*>> arrows;

 private:
  static std::int64_t nanoseconds(const Json& time) {
    return std::llround(time.get<double>() * 1000);
  }

  void add(const Json& record) {
    const std::string phase = record["ph"];
    if (record["name"] == "process_name") names[record["pid"]] = record["args"]["name"];
    if (phase == "B") shown_[record["tid"]] = slices.size();
    if (phase == "X" || phase == "B")
      slices.push_back({record["name"], record["pid"], record["tid"], nanoseconds(record["ts"]),
                        INT64_MAX, record.value("args", Json::object())});
    if (phase == "X") slices.back().end = slices.back().start + nanoseconds(record["dur"]);
    if (phase != "E") return;
    Slice& begun = slices[shown_.at(record["tid"])];
    begun.end = nanoseconds(record["ts"]);
    begun.arguments = record.value("args", begun.arguments);
  }

  void nest(const Slice& slice) {
    auto& lane = operations_[slice.lane];
    const Slice* const last = lane.empty() ? nullptr : lane.rbegin()->second;
    if (slice.name == "waiting" || slice.name == "moving" || slice.name == "arrival") {
      REQUIRE((last != nullptr && slice.end <= last->end));
    } else {
      REQUIRE((last == nullptr || last->end <= slice.start));
      lane[slice.start] = &slice;
    }
  }

  const Slice& operation_at(const Json& record) {
    const auto& lane = operations_.at(record["tid"]);
    const auto after = lane.upper_bound(nanoseconds(record["ts"]));
    REQUIRE((after != lane.begin() && std::prev(after)->second->end > nanoseconds(record["ts"])));
    return *std::prev(after)->second;
  }

  std::map<int, std::size_t> shown_;
  std::map<int, std::map<std::int64_t, const Slice*>> operations_;
};

struct TraceFile : TemporaryFolder {
  [[nodiscard]] std::string name() const { return path() + "/a \"trace\".json"; }
  [[nodiscard]] Arguments variables(std::size_t ranks) const {
    Arguments all(ranks, "HALYARD_TRACE=" + name());
    return all;
  }
};

constexpr std::array<std::size_t, 7> kSizes{8, 2 << 20, 16, 100'000, 24, 3000, 1 << 20};

// Messages with one tag, whose receives end in another order than they were matched in.
void pass_round_the_ring(Rank& me) {
  halyard::Communicator backwards = me.world.split(0, -me.rank);
  std::deque<Data> buffers;
  for (halyard::Communicator* ring : {&me.world, &backwards}) {
    for (const std::size_t size : kSizes) {
      ring->async_receive(buffers.emplace_back(2 << 20), halyard::any_source, halyard::any_tag,
                          must_succeed);
      ring->async_send(buffers.emplace_back(size), (ring->rank() + 1) % me.size, 5, must_succeed);
    }
  }
  me.run();
  double sum = 1;
  me.world.allreduce(sum, halyard::sum);
}

TEST_CASE("One trace has all ranks with an arrow from each send to its receive") {
  EACH_LAYOUT(layout);
  const TraceFile file;
  REQUIRE(Job{layout, 3, pass_round_the_ring, 0, file.variables(3)}.succeeded());
  const Trace trace{file.name()};
  CHECK(trace.names.size() == 3);
  trace.require_whole_arrows(kSizes.size() * 2 * 3);
  for (int rank = 0; rank < 3; ++rank) {
    const std::vector<Slice> sends = trace.of(rank, "send");
    CHECK(sends.at(0).arguments["path"] == "eager");
    CHECK(sends.at(1).arguments["path"].get<std::string>().starts_with("rendezvous"));
    CHECK(sends.back().arguments.contains("communicator"));
    if (layout != Layout::two_hosts)
      CHECK(sends.at(0).arguments["link"] == (is_tcp(layout) ? "TCP" : "shared memory"));
    CHECK(trace.of(rank, "allreduce").at(0).arguments["number"] > 1);
    CHECK(trace.of(rank, "join").size() == 1);
  }
}

TEST_CASE("A trace tells waiting from moving and names a single copy") {
  const TraceFile file;
  Job job{Layout::shared_memory, 2,
          [](Rank& me) {
            const halyard::Buffer shared{halyard::MemoryKind::shared, 8 << 20};
            Data data(shared.size());
            if (me.rank == 0) me.world.async_receive(data, 1, 0, must_succeed);
            me.meet();
            if (me.rank == 1) me.world.send(halyard::ConstView{shared}, 0, 0);
            me.run();
            if (me.rank == 0) me.world.async_allreduce(data, halyard::max, must_succeed);
            me.meet();
            if (me.rank == 1) me.world.allreduce(data, halyard::max);
            me.run();
            error_code error;
            me.world.receive(data, me.rank, 1, {.timeout = 1ms}, error);
          },
          0, file.variables(2)};
  job.meet();
  job.meet();
  REQUIRE(job.succeeded());
  const Trace trace{file.name()};
  const Slice receive = trace.of(0, "receive").at(0);
  CHECK(trace.phases_of(receive) == "waiting moving ");
  CHECK(receive.arguments["path"] == "rendezvous, single copy");
  CHECK(contains(trace.phases_of(trace.of(0, "allreduce").at(0)), "waiting moving "));
  const auto is_for_rank_1 = [](const Slice& wait) {
    return wait.arguments.value("peer", -1) == 1;
  };
  CHECK(std::ranges::count_if(trace.of(0, "waiting"), is_for_rank_1) >= 2);
  CHECK(trace.of(0, "receive").at(1).arguments["outcome"] == "timed out");
}

TEST_CASE("A trace loses nothing of a flood and a new run replaces it") {
  const TraceFile file;
  const auto flood = [](Rank& me) {
    for (int i = 0, value = 0; i < me.argument; ++i)
      me.rank == 0 ? me.world.send(value, 1, i % 3) : void(me.world.receive(value, 0, i % 3));
  };
  for (const int messages : {20'000, 10}) {
    REQUIRE(Job{Layout::shared_memory, 2, flood, messages, file.variables(2)}.succeeded());
    Trace{file.name()}.require_whole_arrows(static_cast<std::size_t>(messages));
  }
}

TEST_CASE("A trace shows where a killed rank hung and all that an exiting one did") {
  const TraceFile file;
  Job job{Layout::shared_memory, 2,
          [](Rank& me) {
            int value = 0;
            if (me.rank == 0) me.world.receive(value, 1, 4);
            me.parent.hear();
            me.world.send(value, 1, 6);
            std::exit(0);  // NOLINT(concurrency-mt-unsafe): with the worker alive, as intended
          },
          0, file.variables(2)};
  const auto is_shown = [&] {
    std::ifstream text{file.name()};
    return contains({std::istreambuf_iterator{text}, {}}, R"("ph":"B","name":"receive")");
  };
  while (!is_shown()) std::this_thread::sleep_for(20ms);
  job[0].kill();
  job[1].tell();
  REQUIRE(job.succeeded(0));
  const Trace trace{file.name()};
  CHECK(trace.of(0, "receive").at(0).end == INT64_MAX);
  CHECK(trace.of(0, "receive").at(0).arguments["tag"] == 4);
  CHECK(trace.of(1, "send").size() == 1);
}

TEST_CASE("Hosts with clocks and files of their own give traces that fit together") {
  REQUIRE_HOSTS();
  const TraceFile first;
  const TraceFile second;
  // A file that is in use keeps its origin, so the second host's clock seems to be days off.
  const auto origin = std::time(nullptr) + GENERATE(-300'000, 300'000);
  std::ofstream{second.name()}
      << R"([{"ph":"M","name":"halyard_trace","pid":0,"tid":0,"args":{"origin_in_unix_seconds":)"
      << origin << "}}";
  const halyard::FileDescriptor user{::open(second.name().c_str(), O_RDONLY | O_CLOEXEC), "open"};
  struct flock in_use{};
  in_use.l_type = F_RDLCK;
  in_use.l_len = 1;
  REQUIRE(::fcntl(user.number(), F_OFD_SETLK, &in_use) == 0);
  const std::string here = first.variables(1)[0];
  const std::string there = second.variables(1)[0];
  const auto pass_a_token = [](Rank& me) {
    int token = 0;
    // Each answer of rank 0 comes before its next message, so the clocks are set by the last round.
    for (int round = 0; round < 40; ++round) {
      if (me.rank != 0) me.world.receive(token, me.rank - 1, round);
      me.world.send(token, (me.rank + 1) % 4, round);
      if (me.rank == 0) me.world.receive(token, 3, round);
    }
  };
  REQUIRE(Job{Layout::two_hosts, 4, pass_a_token, 0, {here, here, there, there}}.succeeded());
  std::ifstream rest{second.name()};
  rest.ignore(INT_MAX, '\n');
  std::ofstream{first.name(), std::ios::app} << ',' << rest.rdbuf();
  const Trace trace{first.name()};
  const Slice send = trace.of(0, "send").back();
  const Slice receive = trace.of(0, "receive").back();
  constexpr std::int64_t second_in_ns = 1'000'000'000;
  for (const int rank : {2, 3}) {
    const std::int64_t time = trace.of(rank, "send").back().start;
    CHECK((send.start - second_in_ns < time && time < receive.end + second_in_ns));
  }
}

TEST_CASE("A trace has the arrows of endpoints with no job") {
  const TraceFile file;
  constexpr std::size_t burst = 50;
  {
    halyard::Settings settings = settings_for(GENERATE(Fabric::shared_memory, Fabric::tcp));
    settings.trace = file.name();
    Loopback both{settings};
    std::deque<Data> buffers;
    for (std::size_t size = 1; size <= burst; ++size) {
      both.peer.async_send_data(1, buffers.emplace_back(size % 10 == 0 ? size << 16U : size),
                                must_succeed);
      both.other.async_receive_data(1, buffers.emplace_back(burst << 16U), must_succeed);
    }
    both.run();
    both.other.send_data(2, buffers.front());
    CHECK(both.peer.receive(2).size() == 1);
  }
  const Trace trace{file.name()};
  trace.require_whole_arrows(burst + 1);
  CHECK(trace.of(-1, "connect").size() == 1);
}

TEST_CASE("A trace that cannot be written is refused by name") {
  halyard::Settings settings;
  settings.trace = "/no/such/folder/trace.json";
  const Thrown thrown = thrown_by([&] { const Side side{settings}; });
  CHECK((thrown.code == Error::bad_setting && contains(thrown.what, settings.trace)));
}

}  // namespace
}  // namespace test
