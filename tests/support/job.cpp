#include "support/job.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <stdexcept>

namespace test {
namespace {

halyard::Settings settings_of(Layout layout) {
  halyard::Settings settings = settings_for(is_tcp(layout) ? Fabric::tcp : Fabric::shared_memory);
  const halyard::Settings given = halyard::Settings::from_environment();
  if (layout == Layout::two_hosts) settings.transport = given.transport;
  if (layout >= Layout::tcp_by_ucx) settings.transport = halyard::TransportChoice::ucx;
  settings.shared_memory_collectives = layout != Layout::messages;
  settings.shared_memory_peers = given.shared_memory_peers;
  settings.connect_timeout = given.connect_timeout;
  settings.peer_timeout = given.peer_timeout;
  settings.trace = given.trace;
  return settings;
}

int host_in(Layout layout, int rank, int size) {
  if (layout != Layout::two_hosts) return 0;
  return size % 2 == 0 ? 2 * rank / size : rank % 2;
}

void rank_main(const Line& parent, const Arguments& arguments) {
  // NOLINTNEXTLINE(misc-const-correctness): the check does not see through the function pointer
  Rank rank{static_cast<Layout>(std::stoi(arguments[0])), parent, std::stoi(arguments[2])};
  try {
    reinterpret_cast<RankMain>(find_function(arguments[1]))(rank);
  } catch (const std::exception& error) {
    throw std::runtime_error{"rank " + std::to_string(rank.rank) + ": " + error.what()};
  }
}

void serve(halyard::run::PmiServer& server, std::size_t ranks, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> events(ranks);
    for (std::size_t rank = 0; rank < ranks; ++rank)
      events[rank] = {server.descriptor(rank), POLLIN, 0};
    ::poll(events.data(), events.size(), 10);
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      if (events[rank].revents == 0) continue;
      server.serve(rank);
      if (server.descriptor(rank) < 0) server.drop(rank);
    }
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Layout layout) {
  constexpr std::array names{"shared memory", "messages in shared memory", "TCP", "two hosts",
                             "UCX's TCP",     "UCX's shared memory"};
  return out << names.at(static_cast<std::size_t>(layout));
}

Rank::Rank(Layout its_layout, const Line& line, int given)
    : Side{settings_of(its_layout)},
      layout{its_layout},
      parent{line},
      argument{given},
      world{halyard::join(worker, {.timeout = 120s})},
      rank{world.rank()},
      size{world.size()} {}

int Rank::host_of(int other) const { return host_in(layout, other, size); }

Job::Job(Layout layout, int ranks, RankMain main, int argument, const Arguments& variables,
         const std::string& set_up)
    : server_{ranks} {
  if (layout == Layout::two_hosts) {
    first_host_ = std::make_unique<Host>();
    second_host_ = std::make_unique<Host>(first_host_.get());
    first_host_->link("wire", "10.1.0.1/24", *second_host_, "10.1.0.2/24");
    if (!set_up.empty()) first_host_->run(set_up);
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const halyard::FileDescriptor socket = server_.connect(static_cast<std::size_t>(rank));
    ::fcntl(socket.number(), F_SETFD, 0);
    const auto& host = host_in(layout, rank, ranks) == 0 ? first_host_ : second_host_;
    Arguments launcher = host ? host->launcher() : Arguments{};
    launcher.insert(launcher.end(),
                    {"env", "PMI_FD=" + std::to_string(socket.number()),
                     "PMI_RANK=" + std::to_string(rank), "PMI_SIZE=" + std::to_string(ranks)});
    if (!variables.empty()) launcher.push_back(variables.at(static_cast<std::size_t>(rank)));
    processes_.emplace_back(
        rank_main,
        Arguments{std::to_string(static_cast<int>(layout)),
                  name_function(reinterpret_cast<void (*)()>(main)), std::to_string(argument)},
        launcher);
  }
  serving_ = std::jthread{[this, ranks](const std::stop_token& stop) {
    serve(server_, static_cast<std::size_t>(ranks), stop);
  }};
}

bool Job::succeeded(int except) {
  bool all = true;
  for (int rank = 0; rank < std::ssize(processes_); ++rank) {
    if (rank != except) all &= (*this)[rank].succeeded();
  }
  return all;
}

void Job::hear_all() {
  for (const Process& process : processes_) process.hear();
}

void Job::tell_all(int except) {
  for (int rank = 0; rank < std::ssize(processes_); ++rank) {
    if (rank != except) (*this)[rank].tell();
  }
}

void expect_error(const error_code& error, const error_code& code,
                  std::initializer_list<std::string> words) {
  const std::string message = error.message();
  if (error != code)
    throw std::logic_error{"expected '" + code.message() + "', not '" + message + "'"};
  for (const std::string& word : words) {
    if (message.find(word) != std::string::npos) continue;
    throw std::logic_error{std::string{"expected '"}.append(word).append("' in: ").append(message)};
  }
}

}  // namespace test
