// A forked child starts a runtime of its own.

#include <sys/eventfd.h>
#include <ucs/async/async_fwd.h>
#include <unistd.h>

#include <thread>

#include "guest/forking.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

void fork_generations(Fabric fabric, int generations) {
  Loopback own{settings_for(fabric)};
  exchange_all_sizes(own, transport_of(fabric));
  if (generations == 0) return;
  EXPECT(succeeds_in_fork([&] { fork_generations(fabric, generations - 1); }));
  exchange_all_sizes(own, transport_of(fabric));
  fork_generations(fabric, 0);
}

TEST_CASE("A forked child and its child start runtimes of their own and their parents go on") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric,
            [](Child& child) {
              fork_generations(static_cast<Fabric>(child.argument), 2);
              child.peer.send_data(1, pattern(100'000));
              child.peer.wait_closed();
            },
            static_cast<int>(fabric)};
  CHECK(receive_any_size(pair.peer, 1) == pattern(100'000));
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

void fork_and_close_descriptors(const Line& /*parent*/, const Arguments& /*arguments*/) {
  const Loopback parents{settings_for(Fabric::tcp_by_ucx)};
  EXPECT(succeeds_in_fork([] {
    for (int number = STDERR_FILENO + 1; number < 256; ++number) ::close(number);
    fork_generations(Fabric::tcp_by_ucx, 1);
  }));
}

TEST_CASE("A forked child may close the descriptors that it inherited") {
  CHECK(Process{fork_and_close_descriptors}.succeeded());
}

void fork_in_a_handler(const Line& /*parent*/, const Arguments& /*arguments*/) {
  Loopback both;
  bool succeeded = false;
  const Data data = pattern(8);
  both.peer.async_send_data(1, data, [&](error_code /*error*/) {
    succeeded = succeeds_in_fork([] { fork_generations(Fabric::shared_memory, 0); });
  });
  both.run();
  EXPECT(succeeded);
}

TEST_CASE("A child that a handler has forked makes blocking calls") {
  CHECK(Process{fork_in_a_handler}.succeeded());
}

void fork_after_another_user_of_ucx(const Line& /*parent*/, const Arguments& /*arguments*/) {
  const auto ignore = [](int /*id*/, ucs_event_set_types_t /*events*/, void* /*argument*/) {};
  const int events = ::eventfd(0, EFD_CLOEXEC);
  EXPECT(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK, events, UCS_EVENT_SET_EVREAD,
                                     ignore, nullptr, nullptr) == UCS_OK);
  EXPECT(succeeds_in_fork([] { fork_generations(Fabric::tcp, 0); }));
  EXPECT(ucs_async_remove_handler(events, 1) == UCS_OK);
}

TEST_CASE("A forked child starts a runtime though another library had started UCX") {
  CHECK(Process{fork_after_another_user_of_ucx}.succeeded());
}

void fork_with_parents_runtime(const Line& /*parent*/, const Arguments& /*arguments*/) {
  const halyard::Runtime runtime;
  const auto connect = [&] {
    asio::io_context io;
    halyard::Worker worker{runtime, io.get_executor()};
    const halyard::Listener listener = worker.listen("127.0.0.1:0");
    EXPECT(worker.connect(listener.address()).transport() == halyard::Transport::shared_memory);
  };
  connect();
  EXPECT(succeeds_in_fork(connect));
  connect();
}

TEST_CASE("A forked child makes a worker from its parent's runtime") {
  CHECK(Process{fork_with_parents_runtime}.succeeded());
}

void fork_beside_threads(const Line& /*parent*/, const Arguments& arguments) {
  const auto fabric = static_cast<Fabric>(std::stoi(arguments[0]));
  fork_generations(fabric, 0);
  halyard::set_log_sink(
      [](halyard::LogLevel, std::string_view) { std::this_thread::sleep_for(1ms); },
      halyard::LogLevel::debug);
  const auto connect = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) Loopback{settings_for(fabric)};
  };
  // A sanitizer's own allocator does not survive a fork beside a thread that uses it, as any thread
  // does when it starts or ends.
  const std::jthread connecting = kSanitized ? std::jthread{} : std::jthread{connect};
  for (int i = 0; i < 5; ++i) EXPECT(succeeds_in_fork([&] { fork_generations(fabric, 0); }));
}

TEST_CASE("A child that is forked while another thread connects and logs starts a runtime") {
  CHECK(Process{fork_beside_threads, {std::to_string(static_cast<int>(EACH_LINK))}}.succeeded());
}

}  // namespace
}  // namespace test
