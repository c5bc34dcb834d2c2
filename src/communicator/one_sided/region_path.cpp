#include "communicator/one_sided/region_path.hpp"

#include <algorithm>
#include <utility>

#include "communicator/one_sided/window.hpp"
#include "messaging/adapters.hpp"
#include "progress/continuation.hpp"

namespace halyard::communicator::one_sided {
namespace {

bool is_bulk(const Access& access) {
  constexpr std::size_t least_size = std::size_t{32} << 10U;
  constexpr std::size_t least_mean_run = 1024;
  return !access.update.is_atomic() &&
         access.size() >= std::max(least_size, least_mean_run * access.runs.size());
}

}  // namespace

RegionPath::Transfer::Transfer(RegionPath& path, Request& request, Timeout timeout)
    : Pending{path.window_.engine(), request, timeout}, path_{path} {
  path.transfers_.push_back(*this);
}

void RegionPath::Transfer::start(const Access& access) {
  const bool writes = access.update.has_input();
  const ConstView memory = writes ? access.input : ConstView{access.output};
  detail::TransferDescriptor transfer{
      detail::HandleAccess::state_of(*path_.region_), writes, {}, {}};
  for (RunCursor cursor{access}; !cursor.is_at_end();) {
    const std::size_t position = cursor.position();
    const Extent run = cursor.take();
    transfer.blocks.push_back({run.offset, memory.subview(position, run.size)});
  }
  detail::submit_or_refuse(transfer, begin_part(part_));
}

void RegionPath::Transfer::cancel(const error_code& reason) { part_.pending->cancel(reason); }

void RegionPath::Transfer::on_part_done(const error_code& error) {
  if (!error || !in_list<Transfer>(*this)) return complete(error);
  const bool has_closed = error == Error::no_such_region || error == Error::outcome_unknown;
  complete(path_.window_.failure_of(path_.rank_, has_closed ? Error::peer_closed : error));
}

bool RegionPath::try_start(const Access& access, Request& request) {
  if (!is_bulk(access) || window_.attached() != nullptr) return false;
  if (region_ == nullptr) {
    region_ = std::make_shared<RemoteRegion>();
    window_.send(rank_, window_.head_for(rank_, Head::Kind::region_request).encode());
  }
  if (!*region_) return false;
  (new Transfer{*this, request, access.options.timeout})->start(access);
  return true;
}

// If the open fails, messages go on carrying all accesses.
void RegionPath::on_region(Bytes body) {
  RegionHandle handle;
  Connection* const connection =
      window_.communicator().job().connections().connection_to(window_.group()[rank_].job_rank);
  if (region_ == nullptr || connection == nullptr || body.size() != sizeof handle ||
      std::exchange(has_handle_, true))
    return;
  std::ranges::copy(body, handle.bytes.begin());
  const Endpoint owner = detail::HandleAccess::endpoint_for(*connection);
  detail::OpenDescriptor open{detail::HandleAccess::state_of(owner), handle, {}};
  Scheduler& scheduler = window_.engine();
  const auto keep = [&scheduler, region = region_](const RequestOf<RemoteRegion>& opened) {
    scheduler.add_work();
    *region = opened.result;
  };
  detail::submit_or_refuse(open, continue_with<RemoteRegion>(scheduler, keep));
  // The program awaits no open, so one must not keep its executor running until the owner polls.
  scheduler.remove_work();
}

void RegionPath::cancel_all(const error_code& reason) {
  for (auto next = transfers_.begin(); next != transfers_.end();) next++->cancel(reason);
}

void RegionPath::close(const error_code& reason) {
  cancel_all(reason);
  transfers_.clear();
  region_ = nullptr;
}

}  // namespace halyard::communicator::one_sided
