#include "support/side.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <cstdlib>

namespace test {
namespace {

void client_main(const Line& parent, const Arguments& arguments) {
  const auto fabric = static_cast<Fabric>(std::stoi(arguments[0]));
  Child child{settings_for(fabric), parent, std::stoi(arguments[3])};
  child.peer = child.worker.connect(arguments[1], {.timeout = 60s});
  EXPECT(child.peer.transport() == transport_of(fabric));
  reinterpret_cast<ChildMain>(find_function(arguments[2]))(child);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Fabric fabric) {
  return out << to_string(transport_of(fabric))
             << (fabric > Fabric::tcp ? " in UCX's own way" : "");
}

bool is_on_rdma() {
  return std::getenv("TEST_ON_RDMA") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

std::vector<Fabric> each_link() {
  if (is_on_rdma()) return {Fabric::shared_memory_by_ucx};
  return {Fabric::shared_memory, Fabric::tcp, Fabric::tcp_by_ucx};
}

std::vector<Fabric> all_fabrics() {
  if (is_on_rdma()) return each_link();
  return {Fabric::shared_memory, Fabric::tcp, Fabric::shared_memory_by_ucx, Fabric::tcp_by_ucx};
}

halyard::Transport transport_of(Fabric fabric) {
  if (is_on_rdma()) return halyard::Transport::rdma;
  const bool tcp = fabric == Fabric::tcp || fabric >= Fabric::tcp_by_ucx;
  return tcp ? halyard::Transport::tcp : halyard::Transport::shared_memory;
}

halyard::Settings settings_for(Fabric fabric) {
  halyard::Settings settings;
  if (is_on_rdma()) {
    settings.connect_timeout = 120s;
    return settings;
  }
  if (transport_of(fabric) == halyard::Transport::tcp) settings.ucx["TLS"] = "tcp,self";
  if (fabric == Fabric::shared_memory_by_ucx) settings.ucx["RNDV_THRESH"] = "16k";
  if (fabric >= Fabric::tcp_by_ucx) settings.transport = halyard::TransportChoice::ucx;
  if (fabric == Fabric::tcp_copied_by_ucx) settings.ucx["ZCOPY_THRESH"] = "auto";
  return settings;
}

Side::Side(const halyard::Settings& settings)
    : worker{halyard::Runtime{settings}, io.get_executor()} {}

void Side::run() {
  io.restart();
  io.run();
}

void Side::run(Task task) {
  asio::co_spawn(io, std::move(task), [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  });
  run();
}

void Side::run_for(std::chrono::nanoseconds time) {
  io.restart();
  const auto work = asio::make_work_guard(io);
  io.run_for(time);
}

bool Side::run_until(const std::function<bool()>& holds) {
  for (int turns = 0; turns < 10000 && !holds(); ++turns) run_for(10ms);
  return holds();
}

std::string Side::run_until_told(const Line& line) {
  while (!line.has_word()) run_for(2ms);
  return line.hear();
}

Client::Client(Fabric fabric, const std::string& address, ChildMain main, int argument)
    : Process{client_main,
              {std::to_string(static_cast<int>(fabric)), address,
               name_function(reinterpret_cast<void (*)()>(main)), std::to_string(argument)}} {}

Pair::Pair(Fabric fabric, ChildMain main, int argument)
    : Pair{settings_for(fabric), fabric, main, argument} {}

Pair::Pair(const halyard::Settings& settings, Fabric fabric, ChildMain main, int argument)
    : Side{settings},
      listener{worker.listen("127.0.0.1:0")},
      child{fabric, listener.address(), main, argument} {
  peer = listener.accept({.timeout = 60s});
}

Loopback::Loopback(const halyard::Settings& settings)
    : Side{settings}, listener{worker.listen("127.0.0.1:0")} {
  peer = worker.connect(listener.address());
  other = listener.accept();
}

Data receive_any_size(halyard::Endpoint& peer, halyard::MessageId id) {
  halyard::Message message = peer.receive(id);
  Data data(message.size());
  message.fetch(data);
  return data;
}

}  // namespace test
