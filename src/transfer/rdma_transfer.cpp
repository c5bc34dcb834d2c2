#include "transfer/rdma_transfer.hpp"

#include <utility>

#include "memory/measure.hpp"

namespace halyard::transfer {

void RdmaTransfer::advance() {
  if (has_given_up_ || renewal_ || waiter_.is_waiting() || batch_.is_spent()) return;
  Peer* const peer = Peer::of(remote_.connection);
  if (auto* endpoint = peer == nullptr ? nullptr : peer->initiator().endpoint_for(remote_.key)) {
    while (rounds_.size() < kAccessesAtOnce && !batch_.is_spent() && endpoint->is_open())
      start_round(*endpoint);
  } else if (peer == nullptr || !peer->initiator().failure().empty() ||
             std::exchange(has_renewed_, true)) {
    has_given_up_ = true;
  } else {
    const Access open{.what = Access::What::open, .wants_key = true, .region = remote_.region.id};
    renewal_.emplace(remote_.connection, waiter_.task, open, ConstPieces{}, MutablePieces{}, false);
  }
}

void RdmaTransfer::start_round(ucx::RmaEndpoint& endpoint) {
  has_started_ = true;
  Round& round = rounds_.emplace_back(batch_.take_for_one_access());
  std::vector<ucx::RmaAccess::Block> blocks;
  blocks.reserve(round.blocks.size());
  for (const WriteBlock& block : round.blocks)
    blocks.push_back({target_of(block), remote_.key.address + block.offset});
  round.access.emplace(endpoint, waiter_.task, remote_.key.packed, blocks, writes_);
}

bool RdmaTransfer::collect() {
  if (renewal_ && renewal_->advance()) {
    on_renewed(*renewal_);
    renewal_.reset();
  }
  rounds_.remove_if([this](const Round& round) {
    if (round.access && !round.access->has_ended()) return false;
    end_round(round, round.access && round.access->has_succeeded());
    return true;
  });
  return !renewal_ && !waiter_.is_waiting() && rounds_.empty();
}

void RdmaTransfer::on_renewed(const AccessCall& open) {
  Peer* const peer = Peer::of(remote_.connection);
  const std::optional<IssuedKey>& issued = open.answer().issued;
  has_given_up_ |= open.error() || !issued || peer == nullptr;
  if (has_given_up_ || !issued) return;
  remote_.key = issued->key;
  peer->initiator().connect(*issued, waiter_);
}

void RdmaTransfer::end_round(const Round& round, bool has_succeeded) {
  has_given_up_ |= !has_succeeded;
  Counters& counters = remote_.connection.own_counters();
  for (const WriteBlock& block : round.blocks) {
    if (!has_succeeded) {
      batch_.put_back(block);
      continue;
    }
    (writes_ ? counters.bytes_sent : counters.bytes_received) += block.data.size();
    if (is_on_device(block.data)) counters.bytes_direct += block.data.size();
  }
}

// Puts and gets need nothing of the owner, so they run on unless the network has stalled.
void RdmaTransfer::cancel(const error_code& reason, messaging::Rest rest) {
  has_given_up_ = true;
  leave_list<RdmaInitiator::Waiter>(waiter_);
  if (renewal_) renewal_->cancel(reason, rest);
  if (rest == messaging::Rest::runs_on) return;
  for (Round& round : rounds_) {
    if (round.access) round.access->cut_short();
  }
}

}  // namespace halyard::transfer
