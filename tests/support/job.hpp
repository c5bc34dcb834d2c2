#pragma once

#include <deque>
#include <memory>
#include <ostream>
#include <thread>

#include "support/hosts.hpp"
#include "support/side.hpp"
#include "tools/run/pmi_server.hpp"

namespace test {

enum class Layout : std::uint8_t {
  shared_memory,
  /// Messages in shared memory, with no segment for collectives.
  messages,
  tcp,
  /// With an even number of ranks each host has a half, and otherwise they alternate.
  two_hosts,
  // These two have `HALYARD_TRANSPORT=ucx`.
  tcp_by_ucx,
  shared_memory_by_ucx,
};

std::ostream& operator<<(std::ostream& out, Layout layout);

/// Each also skips a test whose hosts cannot be made.
#define EACH_LAYOUT(layout)                                                             \
  const Layout layout =                                                                 \
      GENERATE(Layout::shared_memory, Layout::messages, Layout::tcp, Layout::two_hosts, \
               Layout::tcp_by_ucx, Layout::shared_memory_by_ucx);                       \
  CAPTURE(layout);                                                                      \
  if ((layout) == Layout::two_hosts) REQUIRE_HOSTS()

inline bool is_tcp(Layout layout) { return layout == Layout::tcp || layout == Layout::tcp_by_ucx; }

/// One process of a test's job.
struct Rank : Side {
  Rank(Layout its_layout, const Line& line, int given);

  /// A barrier through the parent's `Job::meet`, which no later failure of a collective can reach.
  void meet() {
    parent.tell();
    run_until_told(parent);
  }

  /// Which host a rank of the job is on.
  [[nodiscard]] int host_of(int other) const;

  Layout layout;
  const Line& parent;
  int argument;
  halyard::Communicator world;
  int rank;
  int size;
};

using RankMain = void (*)(Rank&);

/// Child processes that have joined a job. Nothing ends the others when one of them fails.
class Job {
 public:
  /// `variables` has one "NAME=value" for each rank, or none. `set_up` is a script for the first of
  /// two hosts.
  Job(Layout layout, int ranks, RankMain main, int argument = 0, const Arguments& variables = {},
      const std::string& set_up = {});

  Process& operator[](int rank) { return processes_[static_cast<std::size_t>(rank)]; }

  /// Of the layout with two.
  [[nodiscard]] const Host& first_host() const { return *first_host_; }

  /// Waits for the end of all ranks but `except`.
  bool succeeded(int except = -1);
  void hear_all();
  void tell_all(int except = -1);
  void meet() {
    hear_all();
    tell_all();
  }

 private:
  std::unique_ptr<Host> first_host_;
  std::unique_ptr<Host> second_host_;
  halyard::run::PmiServer server_;
  std::jthread serving_;
  std::deque<Process> processes_;
};

/// Throws unless the error is `code`, with all the `words` in its message.
void expect_error(const error_code& error, const error_code& code,
                  std::initializer_list<std::string> words = {});

}  // namespace test
