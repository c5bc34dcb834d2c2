// The process whose memory the transfer test writes to.

#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <optional>
#include <thread>

#include "peer.hpp"
#include "plan.hpp"
#include "transfer/layout.hpp"
#include "transfer/raw_put.hpp"

namespace bench {
namespace {

class Target {
 public:
  Target(const Plan& plan, halyard::Worker& worker, bool on_this_host)
      : plan_{plan}, worker_{worker}, on_this_host_{on_this_host} {}

  /// Halyard's own writes are served while this waits for the next order.
  void obey(halyard::Message call) {
    for (halyard::Endpoint initiator = call.endpoint();; call = initiator.receive(Order::kId)) {
      polling_ = {};
      Order order;
      halyard::copy(halyard::view_of(order), call.header());
      if (order.what == Order::What::quit) return call.reply({});
      call.reply(carry_out(order, initiator.transport() == halyard::Transport::tcp));
    }
  }

 private:
  std::vector<std::string> carry_out(const Order& order, bool tcp) {
    if (order.what == Order::What::prepare) return prepare(order, tcp);
    if (order.what == Order::What::check) return {checker_.is_right(region_.view()) ? "y" : ""};
    checker_.spoil(region_.view());
    if (order.what == Order::What::spoil_and_poll) {
      polling_ = std::jthread{[raw = raw_.at(order.argument).get(),
                               kind = region_.view().kind()](const std::stop_token& stop) {
        if (needs_device(kind)) halyard::Device{}.make_current();
        for (unsigned idle = 1; !stop.stop_requested();) {
          if (raw->poll() == 0 && ++idle % 1024 == 0) std::this_thread::yield();
        }
      }};
    }
    return {};
  }

  std::vector<std::string> prepare(const Order& order, bool tcp) {
    const auto kind = static_cast<halyard::MemoryKind>(order.argument);
    if (needs_device(kind)) halyard::Device{}.make_current();
    raw_.clear();
    region_ = {};
    own_ = {};
    if (kind == halyard::MemoryKind::shared) {
      region_ = halyard::Region::allocate(worker_, order.layout.size());
    } else {
      own_ = {kind, order.layout.size()};
      region_ = halyard::Region::register_writable(worker_, own_);
    }
    region_.publish(kRegionName);
    std::vector<std::string> ways;
    for (const bool peer_errors : {true, false}) {
      const RawMode mode{
          .peer_errors = peer_errors, .tcp = tcp || plan_.tcp, .on_this_host = on_this_host_};
      const auto& raw = raw_.emplace_back(std::make_unique<RawTarget>(mode, region_.view()));
      ways.insert(ways.end(), {raw->address(), raw->key()});
    }
    return ways;
  }

  const Plan& plan_;
  halyard::Worker& worker_;
  bool on_this_host_;
  Checker checker_;
  halyard::Buffer own_;
  halyard::Region region_;
  std::vector<std::unique_ptr<RawTarget>> raw_;
  std::jthread polling_;
};

}  // namespace

halyard::Settings transfer_settings(const Plan& plan) {
  auto settings = halyard::Settings::from_environment();
  if (plan.tcp) settings.ucx["TLS"] = "tcp";
  return settings;
}

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("[::1]");
}

void be_transfer_target(const Plan& plan, const std::string& address,
                        const std::function<void(const std::string&)>& announce) {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{transfer_settings(plan)}, io.get_executor()};
  const halyard::Listener listener = worker.listen(address, {.keeps_clients = true});
  announce(listener.address());
  halyard::Message first = worker.receive(Order::kId);
  try_bind_to_cpu(plan.threads);  // The first that no writer has, if there is one.
  Target{plan, worker, is_loopback(first.endpoint().peer_address())}.obey(std::move(first));
}

}  // namespace bench
