// usage: network.sh BIN [--json FILE]
// What encryption, UCX's TCP and idle clients cost between two hosts, beside a plain socket link.

#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <fstream>
#include <halyard/halyard.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "report.hpp"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLargest = 16 << 20;
constexpr int kIdleClients = 10'000;

template <class Action>
double microseconds_of(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}
      .count();
}

/// What one core takes for a byte of AES-128-GCM, in records of TLS's size.
double cipher_microseconds_per_byte() {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context{::EVP_CIPHER_CTX_new(),
                                                                           ::EVP_CIPHER_CTX_free};
  std::array<unsigned char, 16384> record{};
  const std::array<unsigned char, 16> key{};
  bool works =
      ::EVP_EncryptInit_ex(context.get(), ::EVP_aes_128_gcm(), nullptr, key.data(), nullptr) == 1;
  const Times times = take_turns(1, 11, [&](std::size_t /*contender*/, std::size_t records) {
    return microseconds_of([&] {
      for (int size = 0; records-- != 0;) {
        works &= ::EVP_EncryptInit_ex(context.get(), nullptr, nullptr, nullptr, key.data()) == 1 &&
                 ::EVP_EncryptUpdate(context.get(), record.data(), &size, record.data(),
                                     record.size()) == 1 &&
                 ::EVP_EncryptFinal_ex(context.get(), record.data(), &size) == 1;
      }
    });
  });
  if (!works) throw std::runtime_error{"OpenSSL cannot encrypt"};
  return std::ranges::min(times.front()) / record.size();
}

double resident_kib() {
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * static_cast<double>(::sysconf(_SC_PAGESIZE)) / 1024;
}

/// A worker on each host, and a connection between them. Rank 0 listens.
class Route {
 public:
  Route(halyard::Communicator& world, const halyard::Settings& settings)
      : world_{world}, worker_{halyard::Runtime{settings}, io_.get_executor()} {
    if (leads()) listener_ = worker_.listen("10.0.0.1:0");
    std::uint16_t port = leads() ? listener_.port() : 0;
    world_.broadcast(port, 0);
    address_ = "10.0.0.1:" + std::to_string(port);
    peer_ = connect(worker_);
  }

  [[nodiscard]] bool leads() const { return world_.rank() == 0; }

  /// Each sends one message. Returns by how many KiB each made the listener's process grow.
  double add_idle_clients(halyard::Worker& clients, int count) {
    const double before = resident_kib();
    for (int i = 0; i < count; ++i) pass(idle_.emplace_back(connect(clients)), 1024, !leads());
    return (resident_kib() - before) / count;
  }

  /// Returns rank 0's time for `steps` messages.
  double play(bool is_stream, std::size_t size, std::size_t steps) {
    world_.barrier();
    double time = microseconds_of([&] {
      for (std::size_t i = 0; i < steps; ++i)
        pass(peer_, size, is_stream ? leads() : leads() == (i % 2 == 0));
      if (is_stream) pass(peer_, 0, !leads());
    });
    world_.broadcast(time, 0);
    return time;
  }

 private:
  halyard::Endpoint connect(halyard::Worker& client) {
    return leads() ? listener_.accept() : client.connect(address_);
  }

  void pass(halyard::Endpoint& peer, std::size_t size, bool sends) {
    const auto data = std::span{data_}.first(size);
    if (sends) return peer.send_data(1, data);
    if (peer.receive_data(1, data).size() != size) throw std::runtime_error{"a wrong message came"};
  }

  halyard::Communicator& world_;
  boost::asio::io_context io_;
  halyard::Worker worker_;
  halyard::Listener listener_;
  std::string address_;
  halyard::Endpoint peer_;
  std::vector<halyard::Endpoint> idle_;
  std::vector<char> data_ = std::vector<char>(kLargest, 1);
};

void measure(const Plan& plan) {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  const double per_byte = cipher_microseconds_per_byte();
  Route encrypted{world, {}};
  Route plain{world, {.encryption = false}};
  Route by_ucx{world, {.transport = halyard::TransportChoice::ucx}};
  const bool prints = encrypted.leads();
  if (prints)
    print_cells({"test", "bytes", "encrypted", "plain/that", "bound/that", "plain/UCX"}, std::cout);

  Json rows = Json::array();
  for (const char* test : {"pingpong", "stream"}) {
    for (const std::size_t size : {8UL, 1UL << 10U, 64UL << 10U, 1UL << 20U, kLargest}) {
      const std::array routes{&encrypted, &plain, &by_ucx};
      Times times = take_turns(routes.size(), plan.turns, [&](std::size_t i, std::size_t steps) {
        return routes.at(i)->play(test == std::string_view{"stream"}, size, 2 * steps) / 2;
      });
      const Row row{test, size, times};
      const Row ucx{test, size, {times[2], times[1]}};
      for (double& time : times[1]) time += per_byte * static_cast<double>(size);
      const double bound_ratio = Row{test, size, times}.baseline.ratio;
      if (prints) {
        print_cells({test, std::to_string(size), fixed(row.us, 2), fixed(row.baseline.ratio, 2),
                     fixed(bound_ratio, 2), fixed(ucx.baseline.ratio, 2)},
                    std::cout);
      }
      rows.push_back({{"test", test},
                      {"bytes", size},
                      {"us", row.us},
                      {"ratio", row.baseline.ratio},
                      {"bound_ratio", bound_ratio},
                      {"ucx_us", ucx.us},
                      {"ucx_ratio", ucx.baseline.ratio}});
    }
  }

  Route crowded{world, {}};
  halyard::Worker clients{halyard::Runtime{}, io.get_executor()};
  const double kib = crowded.add_idle_clients(clients, kIdleClients);
  // A connection is idle once it has seen that its last write was acknowledged.
  for (double time = 0; time < 5e6;) time += crowded.play(false, 8, 1000);
  const Times times = take_turns(2, plan.turns, [&](std::size_t i, std::size_t steps) {
    return (i == 0 ? crowded : encrypted).play(false, 8, 2 * steps) / 2;
  });
  const Json others{{"cipher_gb_per_second", 1e-3 / per_byte},
                    {"idle_clients", kIdleClients},
                    {"kib_per_client", kib},
                    {"crowded_ratio", Row{"", 8, times}.baseline.ratio}};
  if (!prints) return;
  std::cout << others.dump(2) << '\n';
  write_json(plan, Json{{"rows", rows}, {"others", others}}.dump(2));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::measure(bench::plan_with_only_json(argc, argv));
} catch (const std::exception& error) {
  std::cerr << "network: " << error.what() << '\n';
  return 1;
}
