// What must not end a job.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

constexpr std::size_t kStreamed = 32 << 20;

void expect_a_working_job(Rank& me) {
  int sum = 1;
  me.world.allreduce(sum, halyard::sum);
  int other = -1;
  me.world.sendrecv(me.rank, (me.rank + 1) % me.size, 9, other, halyard::any_source, 9);
  EXPECT(sum == me.size && other == (me.rank + me.size - 1) % me.size);
  me.world.barrier();
}

TEST_CASE("A timeout on a large message with a rank that computes ends only that operation") {
  EACH_LAYOUT(layout);
  if (layout == Layout::messages) return;
  const bool is_on_send = GENERATE(true, false);
  CAPTURE(is_on_send);
  Job job{layout, 2,
          [](Rank& me) {
            const bool sends = (me.rank == 0) == (me.argument != 0);
            Data data = sends ? pattern(kStreamed) : Data(kStreamed);
            const halyard::Endpoint other = me.world.connect(1 - me.rank);
            const halyard::Options options = {.timeout = me.rank == 0 ? halyard::Timeout{500ms}
                                                                      : halyard::Timeout{}};
            Outcome outcome;
            me.world.barrier();
            const halyard::Counters before = other.counters();
            if (sends) me.world.async_send(data, 1 - me.rank, 1, options, outcome.handler());
            if (!sends) me.world.async_receive(data, 1 - me.rank, 1, options, outcome.handler());
            if (me.rank == 0) {
              me.run();
              EXPECT(outcome.is(asio::error::timed_out));
              me.parent.tell();
              if (!sends) {
                std::ranges::fill(data, 0);
                me.world.receive(data, 1, 1);
                EXPECT(data == pattern(kStreamed));
              }
              return expect_a_working_job(me);
            }
            while (other.counters().bytes_sent + other.counters().bytes_received <
                   before.bytes_sent + before.bytes_received + 1000)
              me.io.run_one();
            me.parent.hear();
            me.run();
            EXPECT(outcome.is(sends ? error_code{} : Error::withdrawn));
            expect_a_working_job(me);
          },
          is_on_send ? 1 : 0};
  job[0].hear();
  job[1].tell();
  CHECK(job.succeeded());
}

TEST_CASE("A sendrecv or a connect that cannot finish ends with its cause") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, [](Rank& me) {
            if (me.rank == 2) return;
            if (me.rank == 1) return void(me.world.receive(me.argument, 0, 9));
            Data large(1 << 20);
            int value = 0;
            error_code error;
            me.world.sendrecv(large, 1, 1, value, 1, 2, {.timeout = 50ms}, error);
            expect_error(error, asio::error::timed_out);
            // The receive fails, and takes the send with it.
            me.world.sendrecv(large, 1, 1, value, 2, 2, error);
            expect_error(error, Error::peer_closed, {"rank 2"});
            me.world.connect(2, error);
            expect_error(error, Error::peer_closed, {"rank 2"});
            me.world.send(value, 1, 9);
          }};
  CHECK(job.succeeded());
}

TEST_CASE("Closing or aborting the endpoint to a rank ends what is pending on it and not the job") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, [](Rank& me) {
            halyard::Endpoint next = me.world.connect((me.rank + 1) % me.size);
            const Data large(1 << 20);
            Outcome receive;
            Outcome send;
            next.async_receive(5, receive.handler());
            next.send_data(4, {});
            if (me.rank == 1) next.async_send_data(6, large, send.handler());
            Outcome tagged;
            me.world.async_send(large, (me.rank + 1) % me.size, 7, tagged.handler());
            me.rank == 1 ? next.abort() : next.close();
            me.world.barrier();
            Data room(large.size());
            me.world.receive(room, halyard::any_source, 7);
            me.run();
            EXPECT(tagged.is({}));
            EXPECT(receive.is(me.rank == 1 ? asio::error::operation_aborted
                                           : error_code{Error::endpoint_closed}));
            EXPECT(me.rank != 1 || send.is(asio::error::operation_aborted));
            me.worker.receive(4);
            expect_a_working_job(me);
          }};
  CHECK(job.succeeded());
}

TEST_CASE(
    "A tagged receive that is cancelled before its handler has run keeps its message's place") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            if (me.rank == 1) {
              for (int tag = 0; tag < 4; ++tag) me.world.send(tag, 0, tag);
              return me.world.barrier();
            }
            me.world.probe(1, 3);
            int value = -1;
            Outcome outcome;
            asio::cancellation_signal signal;
            me.world.async_receive(value, 1, 1,
                                   asio::bind_cancellation_slot(signal.slot(), outcome.handler()));
            signal.emit(asio::cancellation_type::terminal);
            me.run();
            EXPECT(outcome.is(asio::error::operation_aborted));
            for (int tag = 0; tag < 4; ++tag)
              EXPECT(me.world.receive(value, halyard::any_source, halyard::any_tag).tag == tag &&
                     value == tag);
            me.world.barrier();
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A rank whose accept queue is full while it computes is not dead") {
  REQUIRE_HOSTS();
  const Arguments variables(8, "HALYARD_CONNECT_TIMEOUT=500ms");
  Job job{Layout::two_hosts,
          8,
          [](Rank& me) {
            me.world.barrier();
            me.parent.tell();
            me.parent.hear();
            int value = me.rank;
            if (me.rank != 2) {
              me.world.send(value, 2, 0);
            } else {
              std::this_thread::sleep_for(2s);
              for (int i = 1; i < me.size; ++i) me.world.receive(value, halyard::any_source, 0);
            }
            expect_a_working_job(me);
          },
          0,
          variables,
          "echo 1 >/proc/sys/net/core/somaxconn"};
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("A rank with no descriptor for a first connection needs none or says why it fails") {
  if (kSanitized) {
    WARN("SKIPPED because the sanitizer needs a descriptor of its own to check an object's type");
    return;
  }
  const Arguments variables(2, "HALYARD_CONNECT_TIMEOUT=500ms");
  Job job{GENERATE(Layout::shared_memory, Layout::shared_memory_by_ucx), 2,
          [](Rank& me) {
            int value = 0;
            error_code error;
            rlimit limit{};
            ::getrlimit(RLIMIT_NOFILE, &limit);
            const rlimit none{0, limit.rlim_max};
            if (me.rank == 0) ::setrlimit(RLIMIT_NOFILE, &none);
            me.world.barrier();
            me.rank == 0 ? void(me.world.receive(value, 1, 0, error))
                         : me.world.send(value, 0, 0, error);
            ::setrlimit(RLIMIT_NOFILE, &limit);
            if (me.layout == Layout::shared_memory) return EXPECT(!error);
            expect_error(error, Error::peer_lost,
                         {"rank 0", me.rank == 0 ? "Too many open files" : ""});
          },
          0, variables};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
