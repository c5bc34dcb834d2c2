#include "collective/message_run.hpp"

#include <algorithm>
#include <utility>

#include "collective/on_device/device_buffers.hpp"
#include "memory/shared_arena.hpp"

namespace halyard::collective {

MessageRun::MessageRun(job::Job& job, const job::Group& group, protocol::Mailbox& mailbox, int tag,
                       DeferredTask& driver, ScratchPool& scratch)
    : job_{job}, group_{group}, mailbox_{mailbox}, tag_{tag}, driver_{driver}, scratch_{scratch} {}

void MessageRun::InFlight::note_end(const error_code& error, const trace::Route& route) {
  finished = true;
  if (route.since != 0) run.start_of_payloads_ = std::min(run.start_of_payloads_, route.since);
  stop_watching();
  if (error && !run.mismatch_) run.mismatch_ = {.rank = peer, .error = error};
  if ((--run.unfinished_ == 0 || run.mismatch_) && !run.advancing_) {
    run.job_.engine().loop().defer(run.driver_);
  }
}

void MessageRun::Receive::finish(const error_code& error) {
  if (error && error != Error::buffer_too_small) return note_end(error, route);
  CollectiveHeader header;
  copy_bytes(&header, found.header().data(), std::min(sizeof header, found.header().size()));
  if ((header != *run.header_ || found.size() != capacity) && !run.mismatch_) {
    run.mismatch_ = {
        .rank = peer, .header = header, .bytes_sent = found.size(), .bytes_expected = capacity};
  }
  note_end({}, route);
}

template <class Self, class Visitor>
void MessageRun::for_each_unfinished(Self& self, Visitor visit) {
  const auto visit_pool = [&](auto& pool) {
    for (std::size_t i = 0; i < pool.used; ++i) {
      if (auto& place = pool.places[i]; place && !place->finished) visit(*place);
    }
  };
  visit_pool(self.receives_);
  visit_pool(self.sends_);
}

void MessageRun::start(const Stage& stage, const CollectiveHeader& header) {
  stage_ = &stage;
  header_ = &header;
  next_step_ = 0;
  schedule_.plan(*stage.call, *stage.thresholds);
  DeviceBuffers* const device = stage.call->device;
  scratch_in_use_ = device != nullptr ? device->scratch(scratch_, schedule_.scratch_bytes)
                                      : scratch_.on_host(schedule_.scratch_bytes);
}

void MessageRun::release_memory() {
  if (schedule_.steps.capacity() <= kFewSteps) return;
  schedule_ = {};
  sends_.release();
  receives_.release();
}

MemoryKind MessageRun::kind_of(ConstView memory) const {
  // Smaller messages gain nothing from being in shared memory.
  constexpr std::size_t least_mapped = std::size_t{16} << 10U;
  if (memory.size() >= least_mapped && SharedArena::place_of(memory)) return MemoryKind::shared;
  const DeviceBuffers* device = stage_->call->device;
  return device == nullptr ? MemoryKind::host : device->kind_at(memory.as_span().data());
}

const std::byte* MessageRun::source(Place place) const {
  return place.in == Place::In::input ? stage_->call->input + place.offset : target(place);
}

std::byte* MessageRun::target(Place place) const {
  return (place.in == Place::In::output ? stage_->call->output : scratch_in_use_) + place.offset;
}

Advance MessageRun::advance(std::size_t& bytes) {
  advancing_ = true;
  const Advance result = take_steps(bytes);
  advancing_ = false;
  return result;
}

Advance MessageRun::take_steps(std::size_t& bytes) {
  DeviceBuffers* const device = stage_->call->device;
  for (Advance result = Advance::waiting; !mismatch_; result = Advance::moved) {
    if (device != nullptr && !device->is_idle()) return result;
    if (next_step_ == schedule_.steps.size()) return Advance::done;
    const Step& step = schedule_.steps[next_step_];
    if (step.kind == Step::Kind::send) {
      send(step);
    } else if (step.kind == Step::Kind::receive) {
      receive(step);
    } else if (step.kind == Step::Kind::wait) {
      if (unfinished_ != 0) return result;
      sends_.used = receives_.used = 0;
    } else {
      if (bytes >= kBytesPerAdvance) {
        job_.engine().loop().defer(driver_);
        return Advance::moved;
      }
      bytes += work_on(step);
      if (done_of_step_ < step.bytes) continue;
      done_of_step_ = 0;
    }
    ++next_step_;
  }
  return Advance::mismatch;
}

void MessageRun::send(const Step& step) {
  const job::Group::Member& member = group_[stage_->member(step.peer)];
  const ConstView data{source(step.from), step.bytes, kind_of({source(step.from), step.bytes})};
  const protocol::MessageOutline message{
      .id = static_cast<MessageId>(tag_),
      .flags = protocol::kTagged,
      .pieces = {&data, 1},
      .header = view_of(*header_),
      .label = {member.mailboxes.collective, static_cast<std::uint32_t>(group_.rank())}};
  job::Connection* connection = job_.connections().connection_to(member.job_rank);
  if (connection != nullptr &&
      connection->channel().sender().try_send(message, Protocol::automatic))
    return;
  ++unfinished_;
  sends_.add(*this, step.peer, message).start(job_.connections(), member.job_rank);
}

void MessageRun::receive(const Step& step) {
  job_.watch(group_[stage_->member(step.peer)].job_rank);
  ++unfinished_;
  job_.engine().matcher().start(receives_.add(
      *this, step.peer,
      MutableView{target(step.to), step.bytes, kind_of({target(step.to), step.bytes})}));
}

std::size_t MessageRun::work_on(const Step& step) {
  const Call& call = *stage_->call;
  const std::size_t unit = call.reducer.element_size();
  const bool takes_no_cpu = call.device != nullptr && call.device->works_alone(call);
  const std::size_t most = takes_no_cpu ? step.bytes : kBytesPerAdvance;
  const std::size_t size =
      std::min(step.bytes - done_of_step_, std::max<std::size_t>(1, most / unit) * unit);
  std::byte* to = target(step.to + done_of_step_);
  if (step.kind == Step::Kind::zero) {
    zero(call, to, size);
  } else if (const std::byte* from = source(step.from + done_of_step_);
             step.kind == Step::Kind::reduce) {
    reduce(call, to, from, source(step.right + done_of_step_), size);
  } else if (call.device != nullptr) {
    call.device->copy(to, from, size);
  } else if (to != from) {
    copy_bytes(to, from, size);
  }
  done_of_step_ += size;
  return size;
}

int MessageRun::awaited() const {
  int first = kNobody;
  for_each_unfinished(*this, [&](const InFlight& message) {
    if (first == kNobody) first = message.peer;
  });
  return first;
}

int MessageRun::awaited_in_vain() const {
  int gone = kNobody;
  for_each_unfinished(*this, [&](const InFlight& message) {
    const int rank = stage_->member(message.peer);
    if (!job_.membership().is_present(group_[rank].job_rank)) gone = rank;
  });
  return gone;
}

bool MessageRun::abandon() {
  if (!std::exchange(abandoned_, true)) {
    advancing_ = true;
    for_each_unfinished(*this, [](InFlight& message) { message.drop(); });
    advancing_ = false;
  }
  return unfinished_ == 0;
}

}  // namespace halyard::collective
