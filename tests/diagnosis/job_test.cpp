// What `halyard-info --job` and a timeout say about real ranks.
#include "support/job.hpp"

#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/log_capture.hpp"

namespace test {
namespace {

using halyard::Communicator;
using Json = nlohmann::json;

/// Null unless the tool shows the job of that process. Other tests' jobs are there too.
Json job_of(pid_t process) {
  // NOLINTNEXTLINE(bugprone-command-processor): a fixed command
  const std::unique_ptr<FILE, int (*)(FILE*)> tool{::popen("'" HALYARD_INFO "' --job --json", "r"),
                                                   ::pclose};
  const Json all = Json::parse(tool.get());
  for (const Json& job : all["jobs"]) {
    for (const Json& rank : job["ranks"]) {
      if (rank["process"] == process) return job;
    }
  }
  return {};
}

/// Looks until the first finding has all the words.
Json await_finding(Job& job, std::initializer_list<std::string> words) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  for (;; std::this_thread::sleep_for(100ms)) {
    Json seen = job_of(job[0].id());
    const std::string finding =
        seen.is_null() || seen["findings"].empty() ? "" : seen["findings"][0];
    if (std::ranges::all_of(words, [&](const auto& word) { return contains(finding, word); }))
      return seen;
    if (std::chrono::steady_clock::now() > deadline) FAIL(seen.dump(1));
  }
}

TEST_CASE("halyard-info names a rank that computes or is stopped") {
  EACH_LAYOUT(layout);
  Job job{layout, 4, [](Rank& me) {
            int value = 1;
            me.world.barrier();
            // It waits for long enough to say so, which must not outlast the wait.
            if (me.rank == 1) me.world.receive(value, 0, 5);
            if (me.rank == 0) me.parent.hear(), me.world.send(value, 1, 5);
            if (me.rank == 1) me.parent.hear();
            me.world.allreduce(value, halyard::sum);
            EXPECT(value == 4);
          }};
  await_finding(job, {"rank 0 has not polled for", "rank 1 waits for it in a receive of tag 5"});
  job[0].tell();
  const Json seen = await_finding(
      job, {"rank 1 has not polled for", " s; ranks 0, 2 and 3 wait for it in allreduce 2"});
  CHECK(seen["suspects"] == Json{1});
  CHECK(seen["groups"].size() == 2);
  CHECK(seen["ranks"][1]["pending"].empty());
  CHECK(seen["ranks"][1]["process"] == job[1].id());
  CHECK(seen["ranks"][3]["pending"][0]["number"] == 2);
  job[1].stop();
  await_finding(job, {"rank 1 is stopped"});
  job[1].resume();
  job[1].tell();
  const pid_t first = job[0].id();
  CHECK(job.succeeded());
  CHECK(job_of(first).is_null());
}

TEST_CASE("halyard-info finds a cycle of receives on a split communicator beside another job") {
  Job other{Layout::shared_memory, 2, [](Rank& me) { me.meet(); }};
  other.hear_all();
  Job job{Layout::shared_memory, 4, [](Rank& me) {
            Communicator backwards = me.world.split(me.rank == 0 ? halyard::no_color : 0, -me.rank);
            if (me.rank == 0) return me.meet();
            int value = 0;
            const int next = (backwards.rank() + 1) % 3;
            backwards.send(value, (next + 1) % 3, 8);
            backwards.async_receive(value, next, 7, must_succeed);
            me.run();
          }};
  const Json seen = await_finding(job, {"ranks 1-3 wait for each other", "(ranks 1-3)"});
  CHECK(seen["cycles"] == Json::parse("[[1, 3, 2]]"));
  CHECK(seen["ranks"][1]["unmatched"].at(0)["source"] == 3);
  CHECK(seen["ranks"][1]["unmatched"].at(0)["tag"] == 8);
  CHECK(job_of(other[0].id())["ranks"].size() == 2);
  CHECK(job_of(other[0].id())["id"] != seen["id"]);
}

TEST_CASE("halyard-info follows a window's lock and an agreement") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            auto window = halyard::SharedWindow<int>::allocate(me.world, 1);
            halyard::WindowLock lock;
            if (me.rank == 2) lock = window.lock(0, halyard::LockMode::exclusive);
            me.world.barrier();
            if (me.rank == 2) me.parent.hear();
            if (me.rank == 1) lock = window.lock(0, halyard::LockMode::shared);
            lock.unlock();
            me.world.agree(1);
          }};
  const Json seen = await_finding(job, {"rank 2 has not polled", "in an agreement",
                                        "rank 1 waits for it in a lock of rank 0's window"});
  CHECK(seen["suspects"] == Json{2});
  job[2].tell();
  CHECK(job.succeeded());
}

TEST_CASE("halyard-info sees a rank that polls with short timeouts and not its forked child") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            int value = 0;
            if (me.rank == 1) return me.parent.hear(), me.world.send(value, 0, 3);
            const pid_t child = ::fork();
            if (child == 0) me.parent.hear(), ::_exit(0);
            for (error_code error = asio::error::timed_out; error;)
              me.world.receive(value, 1, 3, {.timeout = 5ms}, error);
          }};
  await_finding(job, {"rank 1 has not polled", "rank 0 waits for it in a receive of tag 3"});
  job.tell_all();
  CHECK(job.succeeded());
}

TEST_CASE("halyard-info shows each job of a process until it has left") {
  Side first{halyard::Settings{}};
  Side second{halyard::Settings{}};
  Communicator one = halyard::join(first.worker);
  const Json alone = job_of(::getpid());
  Communicator other = halyard::join(second.worker);
  one = {};
  const Json left = job_of(::getpid());
  REQUIRE((!alone.is_null() && !left.is_null()));
  CHECK(left["id"] != alone["id"]);
  other = {};
  CHECK(job_of(::getpid()).is_null());
}

TEST_CASE("halyard-info tells apart the ranks of one worker") {
  Side side{halyard::Settings{}};
  const std::string address = side.worker.listen("127.0.0.1:0").address();
  std::array<Communicator, 2> worlds;
  for (const int rank : {0, 1}) {
    halyard::async_join(side.worker, {.rank = rank, .size = 2, .address = address},
                        [&worlds, rank](const error_code& error, Communicator world) {
                          must_succeed(error);
                          worlds.at(rank) = std::move(world);
                        });
  }
  side.run();
  int value = 0;
  Outcome ends;
  for (const int rank : {0, 1}) worlds.at(rank).async_receive(value, 1 - rank, 0, ends.handler());
  Json cycles;
  for (int looks = 0; looks < 100 && cycles.empty(); ++looks) {
    side.run_for(300ms);
    cycles = job_of(::getpid())["cycles"];
  }
  CHECK(cycles == Json::parse("[[0, 1]]"));
  worlds = {};
  side.run();
}

/// Repeats an operation that times out until the other ranks are where the words say.
template <class Operation>
void expect_timeout_with(std::initializer_list<std::string> words, Operation operation) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  LogCapture log{halyard::LogLevel::warn};
  error_code error;
  const auto is_said = [&](const std::string& word) { return contains(error.message(), word); };
  do {
    operation(halyard::Options{.timeout = 300ms}, error);
  } while (!std::ranges::all_of(words, is_said) && std::chrono::steady_clock::now() < deadline);
  expect_error(error, asio::error::timed_out, words);
  EXPECT(contains(log.text(), *words.begin()));
}

TEST_CASE("A receive's timeout follows the waits to the late rank and lists the messages") {
  EACH_LAYOUT(layout);
  Job job{
      layout, 4, [](Rank& me) {
        int value = 0;
        if (me.rank == 2) me.world.send(value, 0, 8);
        if (me.rank == 3) me.parent.hear(), me.world.send(value, 2, 6);
        if (me.rank == 2) me.world.receive(value, 3, 6), me.world.send(value, 0, 7);
        if (me.rank == 0) {
          expect_timeout_with(
              {"rank 3 does not answer; rank 2 waits for it in a receive of tag 6; rank 0 waits "
               "for rank 2 in a receive of tag 7",
               "Pending on rank 0: a receive of tag 7 from rank 2, 4 bytes",
               "Unmatched on rank 0: tag 8 from rank 2, 4 bytes"},
              [&](auto options, auto& error) { me.world.receive(value, 2, 7, options, error); });
          me.parent.tell();
          me.world.receive(value, 2, 7);
        }
        me.world.barrier();
      }};
  job[0].hear();
  job[3].tell();
  CHECK(job.succeeded());
}

TEST_CASE("A timeout of a send or a sendrecv names a cycle") {
  Job job{GENERATE(Layout::shared_memory, Layout::tcp), 2, [](Rank& me) {
            Data large(4 << 20);
            int value = 0;
            if (me.rank == 1) return void(me.world.receive(value, 0, 1));
            expect_timeout_with(
                {"ranks 0 and 1 wait for each other", "Unmatched on rank 1: tag 2"},
                [&](auto options, auto& error) { me.world.send(large, 1, 2, options, error); });
            expect_timeout_with(
                {"ranks 0 and 1 wait for each other", "a receive of tag 4 from rank 1"},
                [&](auto options, auto& error) {
                  me.world.sendrecv(value, 1, 3, large, 1, 4, options, error);
                });
            me.world.send(value, 1, 1);
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A timeout takes no ranks that pass messages to and fro for a cycle") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            int goes_on = 1;
            if (me.rank == 0) {
              expect_timeout_with({"rank 1 is making progress"}, [&](auto options, auto& error) {
                me.world.receive(goes_on, 1, 0, options, error);
              });
              me.parent.tell();
            }
            while (me.rank != 0 && goes_on != 0) {
              if (me.rank == 1) goes_on = me.parent.has_word() ? 0 : 1;
              if (me.rank == 1) me.world.send(goes_on, 2, 0);
              me.world.receive(goes_on, 3 - me.rank, 0);
              if (me.rank == 2) me.world.send(goes_on, 1, 0);
            }
          }};
  job[0].hear();
  job[1].tell();
  CHECK(job.succeeded());
}

TEST_CASE("halyard-info finds a cycle of sendrecvs beside receives from a rank that computes") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            if (me.rank == 2) return void(me.parent.hear());
            std::array<int, 3> values{};
            me.world.async_receive(values[0], 2, 0, must_succeed);
            me.world.sendrecv(values[1], 1 - me.rank, 1, values[2], 1 - me.rank, 2);
          }};
  CHECK(await_finding(job, {"ranks 0 and 1 wait for each other"})["suspects"] == Json{0, 1});
}

TEST_CASE("A collective's timeout tells all ranks what the late rank does") {
  EACH_LAYOUT(layout);
  Job job{layout, 4, [](Rank& me) {
            int value = 0;
            me.world.barrier();
            if (me.rank == 2) me.world.async_receive(value, 3, 9, [](error_code, auto) {});
            me.meet();
            if (me.rank != 2) {
              error_code error;
              const halyard::Timeout timeout = me.rank == 0 ? halyard::Timeout{2s} : 60s;
              me.world.allreduce(value, halyard::sum, {.timeout = timeout}, error);
              expect_error(error, asio::error::timed_out,
                           {"allreduce timed out on rank 0", "ranks 2 and 3 wait for each other",
                            "Pending on rank 2: a receive of tag 9 from rank 3"});
            }
            me.meet();
          }};
  job.meet();
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("The timeouts of a lock and of an agreement say what the awaited rank does") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            auto window = halyard::SharedWindow<int>::allocate(me.world, 1);
            halyard::WindowLock lock;
            int value = 0;
            if (me.rank == 1) lock = window.lock(0, halyard::LockMode::exclusive);
            me.world.barrier();
            if (me.rank == 1) return void(me.world.receive(value, 0, 1));
            expect_timeout_with({"ranks 0 and 1 wait for each other", "which rank 1 holds"},
                                [&](auto options, auto& error) {
                                  lock = window.lock(0, halyard::LockMode::shared, options, error);
                                });
            expect_timeout_with(
                {"rank 0 waits for rank 1 in an agreement", "a receive of tag 1"},
                [&](auto options, auto& error) { me.world.agree(1, options, error); });
            me.world.send(value, 1, 1);
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A short timeout asks nobody and stays plain") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            int value = 0;
            error_code error;
            if (me.rank == 0) me.world.receive(value, 1, 0, {.timeout = 10ms}, error);
            if (me.rank == 0)
              EXPECT(error.message() == error_code{asio::error::timed_out}.message());
            me.world.barrier();
          }};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
