// New processes join a living communicator.

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <thread>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

/// Rank 0 makes an invitation, and tells the parent its ticket.
halyard::GrowOptions invite(Rank& me) {
  if (me.rank != 0) return {};
  halyard::Invitation invitation{me.layout == Layout::two_hosts ? "*:0" : "127.0.0.1:0"};
  me.parent.tell(invitation.ticket());
  return {.invitation = invitation};
}

void check_grown(halyard::Communicator& grown, int size) {
  EXPECT(grown.size() == size);
  std::vector<int> ranks(static_cast<std::size_t>(size));
  std::vector<int> expected(ranks.size());
  std::iota(expected.begin(), expected.end(), 0);
  const int own = grown.rank();
  grown.allgather(own, ranks);
  EXPECT(ranks == expected);
  grown.barrier();
}

/// The arguments are the ticket, and the size to expect or zero for a failure.
void newcomer_main(const Line& parent, const Arguments& arguments) {
  Side side{{}};
  halyard::Communicator grown;
  error_code error;
  halyard::async_join(side.worker, {.ticket = arguments[0]},
                      [&](const error_code& failure, halyard::Communicator result) {
                        error = failure;
                        grown = std::move(result);
                      });
  side.io.poll();
  parent.tell();
  side.run();
  const int size = std::stoi(arguments[1]);
  if (size == 0) return expect_error(error, Error::peer_lost);
  must_succeed(error);
  check_grown(grown, size);
}

std::ptrdiff_t count_threads() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

// The join's thread ends when the newcomer has been given its rank.
void doomed_newcomer_main(const Line& parent, const Arguments& arguments) {
  Side side{{}};
  halyard::async_join(side.worker, {.ticket = arguments[0]}, must_succeed);
  side.io.poll();
  const std::ptrdiff_t threads = count_threads();
  parent.tell();
  while (count_threads() >= threads) std::this_thread::sleep_for(1ms);
  ::raise(SIGKILL);
}

TEST_CASE("Newcomers follow the members whether they come before or after the grow") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, [](Rank& me) {
            halyard::Communicator reversed = me.world.split(0, me.rank == 0 ? -9 : -me.rank);
            const halyard::GrowOptions options = invite(me);
            me.meet();
            halyard::Communicator grown;
            reversed.async_grow(2, options, [&](const error_code& error, auto result) {
              must_succeed(error);
              grown = std::move(result);
            });
            reversed.barrier();
            me.meet();
            me.run();
            EXPECT(grown.rank() == reversed.rank());
            check_grown(grown, 5);
            me.world.barrier();
          }};
  const std::string ticket = job[0].hear();
  const Arguments host = layout == Layout::two_hosts ? job.first_host().launcher() : Arguments{};
  Process early{newcomer_main, {ticket, "5"}, host};
  early.hear();
  job.meet();
  job.meet();
  Process late{newcomer_main, {ticket, "5"}, host};
  CHECK(job.succeeded());
  CHECK(early.succeeded());
  CHECK(late.succeeded());
}

TEST_CASE("A newcomer can come from another host") {
  REQUIRE_HOSTS()
  const Host first;
  const Host second{&first};
  first.link("wire", "10.1.0.1/24", second, "10.1.0.2/24");
  Process member{[](const Line& parent, const Arguments& /*arguments*/) {
                   Side side{{}};
                   const halyard::Invitation invitation;
                   parent.tell(invitation.ticket());
                   halyard::Communicator grown =
                       halyard::join(side.worker).grow(2, {.invitation = invitation});
                   EXPECT(grown.local_size() == 1);
                   check_grown(grown, 3);
                 },
                 {},
                 first.launcher()};
  const std::string ticket = member.hear();
  Process one{newcomer_main, {ticket, "3"}, second.launcher()};
  Process other{newcomer_main, {ticket, "3"}, second.launcher()};
  CHECK(member.succeeded());
  CHECK(one.succeeded());
  CHECK(other.succeeded());
}

TEST_CASE("A death or a revocation ends a grow that waits for newcomers") {
  EACH_LAYOUT(layout);
  const int culprit = GENERATE(0, 1, -1);
  Job job{layout, 3,
          [](Rank& me) {
            Outcome grow;
            me.world.async_grow(1, invite(me), grow.handler());
            me.world.barrier();
            me.meet();
            if (me.rank == me.argument) ::raise(SIGKILL);
            if (me.rank == 2 && me.argument < 0) me.world.revoke();
            me.run();
            // A rank may hear first that another has given up.
            EXPECT(grow.is(Error::peer_lost) || (me.argument < 0 && grow.is(Error::revoked)));
            me.world.shrink().barrier();
          },
          culprit};
  job[0].hear();
  job.meet();
  CHECK(job.succeeded(culprit));
}

TEST_CASE("A newcomer that dies half way fails the grow for all and the next one works") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  Job job{layout, 2, [](Rank& me) {
            const halyard::GrowOptions options = invite(me);
            me.meet();
            error_code error;
            me.world.grow(2, options, error);
            expect_error(error, Error::peer_lost);
            me.meet();
            halyard::Communicator grown = me.world.grow(1, options);
            check_grown(grown, 3);
          }};
  const std::string ticket = job[0].hear();
  const Process doomed{doomed_newcomer_main, {ticket}};
  Process bystander{newcomer_main, {ticket, "0"}};
  doomed.hear();
  job.meet();
  CHECK(bystander.succeeded());
  // One that dies while it waits does not count.
  const Process impatient{newcomer_main, {ticket, "3"}};
  impatient.hear();
  impatient.kill();
  job.meet();
  CHECK(Process(newcomer_main, {ticket, "3"}).succeeded());
  CHECK(job.succeeded());
}

TEST_CASE("A grow that fails leaves its communicator as it was") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  Job job{
      layout, 3, [](Rank& me) {
        halyard::GrowOptions options = invite(me);
        error_code error;
        me.world.grow(0, options, error);
        expect_error(error, Error::bad_argument);
        me.world.grow(1, error);
        expect_error(error, Error::launcher_failure);

        asio::cancellation_signal signal;
        Outcome grow;
        me.world.async_grow(1, options,
                            asio::bind_cancellation_slot(signal.slot(), grow.handler()));
        me.world.barrier();
        me.meet();
        if (me.rank == 1) signal.emit(asio::cancellation_type::terminal);
        me.run();
        EXPECT(me.rank == 1 ? grow.is(asio::error::operation_aborted) : grow.is(Error::peer_lost));
        me.meet();

        me.world.grow(me.rank == 2 ? 2 : 1, options, error);
        expect_error(error, Error::collective_mismatch);
        me.world.barrier();

        if (me.rank == 0) options.timeout = 200ms;
        me.world.grow(1, options, error);
        expect_error(error, asio::error::timed_out);
      }};
  const std::string ticket = job[0].hear();
  job.meet();
  job.meet();
  CHECK(Process(newcomer_main, {ticket, "0"}).succeeded());
  CHECK(job.succeeded());
}

TEST_CASE("A member that cancels at the start of a grow strands nobody") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  const int cancels_first = GENERATE(0, 1);
  Job job{
      layout, 2,
      [](Rank& me) {
        const halyard::GrowOptions options = invite(me);
        asio::cancellation_signal signal;
        Outcome grow;
        const auto start = [&] {
          me.world.async_grow(1, options,
                              asio::bind_cancellation_slot(signal.slot(), grow.handler()));
          me.run_for(20ms);
        };
        const auto cancel = [&] {
          signal.emit(asio::cancellation_type::terminal);
          while (grow.calls == 0) me.run_for(1ms);
        };
        me.world.barrier();
        if (me.rank == 1) start();
        if (me.rank == 1 && me.argument == 1) cancel();
        me.meet();
        if (me.rank == 0) start();
        me.meet();
        if (me.rank == 1 && me.argument == 0) cancel();
        me.world.barrier();
        me.run();
        EXPECT(me.rank == 1 ? grow.is(asio::error::operation_aborted) : grow.is(Error::peer_lost));
        me.world.barrier();
      },
      cancels_first};
  job[0].hear();
  job.meet();
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("A member that drops its communicator at the start of a grow strands nobody") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::messages, Layout::tcp);
  Job job{layout, 2, [](Rank& me) {
            const halyard::GrowOptions options = invite(me);
            halyard::Communicator members = me.world.dup();
            // Leaves a spare ring, so that one contribution is all that the grow's dup needs.
            members.dup().barrier();
            Outcome grow;
            me.world.barrier();
            if (me.rank == 1) {
              members.async_grow(1, options, grow.handler());
              me.run_for(20ms);
              members = {};
            }
            me.meet();
            if (me.rank == 0) members.async_grow(1, options, grow.handler());
            EXPECT(me.run_until([&] { return grow.calls == 1; }));
            EXPECT(grow.error && grow.error != asio::error::timed_out);
            me.world.barrier();
          }};
  job[0].hear();
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("A ticket needs its secret and its invitation") {
  Side side{{}};
  halyard::Communicator alone = halyard::join(side.worker);
  std::optional invitation{halyard::Invitation{"127.0.0.1:0"}};
  const std::string ticket = invitation->ticket();
  halyard::Communicator grown;
  alone.async_grow(1, {.invitation = invitation}, [&](const error_code& error, auto result) {
    must_succeed(error);
    grown = std::move(result);
  });
  invitation.reset();
  const auto error_with = [&](const std::string& text) {
    return thrown_by([&] { halyard::join(side.worker, {.ticket = text}); });
  };
  CHECK(error_with(std::string{ticket}.replace(10, 1, "x")).code == Error::wrong_key);
  const halyard::Communicator newcomer = halyard::join(side.worker, {.ticket = ticket + '\n'});
  side.run();
  CHECK(newcomer.rank() == 1);
  CHECK(grown.size() == 2);
  CHECK(contains(error_with(ticket).what, "has ended"));
}

TEST_CASE("A grow and a join by ticket end with their worker") {
  const halyard::Invitation invitation{"127.0.0.1:0"};
  asio::io_context io;
  std::optional<halyard::Worker> worker{std::in_place, halyard::Runtime{}, io.get_executor()};
  halyard::Communicator alone = halyard::join(*worker);
  Outcome grow;
  Outcome join;
  alone.async_grow(2, {.invitation = invitation}, grow.handler());
  halyard::async_join(*worker, {.ticket = invitation.ticket()}, join.handler());
  io.poll();
  worker.reset();
  io.run();
  CHECK(grow.is(asio::error::operation_aborted));
  CHECK(join.is(asio::error::operation_aborted));
}

TEST_CASE(
    "A grow that is cancelled before the others have come does not keep the executor running") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            if (me.rank == 0) {
              Outcome grown;
              asio::cancellation_signal signal;
              me.world.async_grow(1, asio::bind_cancellation_slot(signal.slot(), grown.handler()));
              signal.emit(asio::cancellation_type::terminal);
              me.run();
              EXPECT(grown.is(asio::error::operation_aborted));
            }
            me.meet();
          }};
  job.meet();
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
