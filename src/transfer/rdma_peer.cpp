#include "transfer/rdma_peer.hpp"

#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"

namespace halyard::transfer {

IssuedKey RdmaTarget::issue_key(Registration& region) {
  messaging::Engine& engine = connection_.engine();
  const std::string& key = region.expose(engine.runtime());
  if (worker_ == nullptr) worker_ = engine.ucx_workers().for_rma(std::nullopt);
  if (key.size() + worker_->address().size() > kLongestKey)
    throw system_error{Error::transport_failure, "it has too many cards; set UCX_NET_DEVICES"};
  const auto [holder, is_new] = holders_.try_emplace(region.description().id, *this);
  if (is_new) region.add(holder->second);
  return {.key = {epoch_, reinterpret_cast<std::uintptr_t>(region.memory()->buffer.data()), key},
          .worker = worker_->id,
          .worker_address = worker_->address()};
}

Error RdmaTarget::attach(std::uint64_t epoch, const std::string& initiators_address) {
  if (worker_ == nullptr || initiators_address.empty()) return Error::protocol_violation;
  if (epoch != epoch_) return Error::no_such_region;
  if (endpoint_ != nullptr) endpoint_->close();
  const error_code error = attempt([&] {
    endpoint_ =
        ucx::RmaEndpoint::open(connection_.engine().resources(), worker_, initiators_address);
  });
  return error ? Error::bad_argument : Error{};
}

// Deregistering the memory is not enough: a card may give its number to a later registration, and
// then a stale key would write to that.
void RdmaTarget::void_keys() {
  close();
  connection_.use().void_keys(++epoch_);
}

void RdmaTarget::close() {
  if (endpoint_ != nullptr) std::exchange(endpoint_, nullptr)->close();
  holders_.clear();
}

ucx::RmaEndpoint* RdmaInitiator::endpoint_for(const RdmaKey& key) const {
  const bool holds = key.epoch == epoch_ && issued_.key.epoch == epoch_ && !is_connecting();
  return holds && endpoint_ != nullptr && endpoint_->is_open() ? endpoint_.get() : nullptr;
}

// This may run inside a callback of UCX's, so closing the old endpoint is left to `advance`.
void RdmaInitiator::on_new_epoch(std::uint64_t epoch) {
  if (epoch <= epoch_) return;
  epoch_ = epoch;
  failure_.clear();
  connection_.engine().loop().defer(owner_);
}

void RdmaInitiator::connect(const IssuedKey& issued, Waiter& waiter) {
  on_new_epoch(issued.key.epoch);
  if (issued.key.epoch != epoch_ || !failure_.empty() || endpoint_for(issued.key) != nullptr)
    return;
  waiters_.push_back(waiter);
  if (is_connecting()) return;
  close();
  issued_ = issued;
  const error_code error =
      attempt([&] { worker_ = connection_.engine().ucx_workers().for_rma(issued.worker); });
  if (error) return end_connecting(error.message());
  const Access attach{.what = Access::What::attach, .region = epoch_, .name = worker_->address()};
  attach_.emplace(connection_, owner_, attach, ConstPieces{}, MutablePieces{}, false);
}

void RdmaInitiator::advance() {
  if (issued_.key.epoch != epoch_) close();
  if (attach_ && attach_->advance()) {
    on_attached(*attach_);
    attach_.reset();
  }
  if (!first_flush_ || !first_flush_->has_ended()) return;
  const bool has_connected = first_flush_->has_succeeded();
  first_flush_.reset();
  end_connecting(has_connected ? "" : "the endpoint for it did not connect");
}

// The flush ends once both cards are connected. From then on the owner need not poll.
void RdmaInitiator::on_attached(const AccessCall& attach) {
  if (attach.error() || connection_.engine().is_shut_down())
    return end_connecting("the owner made no endpoint for it");
  const error_code error = attempt([&] {
    endpoint_ =
        ucx::RmaEndpoint::open(connection_.engine().resources(), worker_, issued_.worker_address);
  });
  if (error) return end_connecting(error.message());
  connection_.engine().ucx_workers().note_paired(*worker_, issued_.worker);
  first_flush_.emplace(*endpoint_, owner_);
  // Even one that is of no use any more had to be made, or UCX would keep its half of the owner's.
  if (issued_.key.epoch != epoch_ || connection_.companion() == nullptr) close();
}

void RdmaInitiator::end_connecting(const std::string& failure) {
  worker_ = nullptr;
  if (!failure.empty() && issued_.key.epoch == epoch_ && connection_.channel().is_open()) {
    failure_ = failure;
    log(LogLevel::warn, "no put or get to ", connection_.peer_address(), ": ", failure);
  }
  for (; !waiters_.empty(); waiters_.pop_front())
    connection_.engine().loop().defer(waiters_.front().task);
}

void RdmaInitiator::close() {
  if (endpoint_ != nullptr) std::exchange(endpoint_, nullptr)->close();
}

std::string obstacle_to_rdma(messaging::Connection& connection) {
  if (connection.transport() != Transport::rdma) return "the connection has no RDMA";
  return ucx::rma_obstacle(connection.lanes());
}

}  // namespace halyard::transfer
