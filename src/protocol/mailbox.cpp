#include "protocol/mailbox.hpp"

#include "protocol/receiver.hpp"

namespace halyard::protocol {

Mailbox::Mailbox(Matcher& matcher) : matcher_{matcher}, id_{matcher.add(*this)} {}

Mailbox::Mailbox(Matcher& matcher, const Mailbox& main)
    : matcher_{matcher}, id_{companion_of(main.id())} {
  matcher.add_as(id_, *this);
}

void Mailbox::close() {
  if (std::exchange(closed_, true)) return;
  matcher_.remove_mailbox(id_);
  while (!all_.messages.empty()) {
    Envelope& envelope = all_.messages.front();
    Matcher::remove(envelope);
    Receiver::release(envelope);
  }
}

void Mailbox::drop_payloads() {
  drops_payloads_ = true;
  for (auto next = all_.messages.begin(); next != all_.messages.end();) {
    Envelope& envelope = *next++;
    if (envelope.payload == Envelope::Payload::announced) continue;
    Matcher::remove(envelope);
    Receiver::release(envelope);
  }
}

TaggedReceive* Mailbox::next_receive(std::uint32_t source, MessageId tag) {
  TaggedReceive* oldest = nullptr;
  const auto consider = [&](List<ReceiveOperation>& receives) {
    if (receives.empty()) return;
    auto& receive = static_cast<TaggedReceive&>(receives.front());
    if (oldest == nullptr || receive.order < oldest->order) oldest = &receive;
  };
  consider(exact_[key_of(source, tag)].receives);
  if (has_wildcards_) {
    consider(by_source_[source].receives);
    consider(by_tag_[tag].receives);
    consider(all_.receives);
  }
  return oldest;
}

void Mailbox::post(TaggedReceive& receive, Matcher::Place place) {
  if (place == Matcher::Place::last) receive.order = next_order_++;
  const auto post_in = [&](auto& queues) {
    if (queues.messages.empty() && place == Matcher::Place::last) [[likely]]
      return queues.receives.push_back(receive);
    if (!queues.messages.empty()) receive.found_source = queues.messages.front().label.source;
    matcher_.post(queues, receive, place);
  };
  const std::uint32_t source = receive.wanted_source;
  if (source != kAny && receive.id != kAny) return post_in(exact_[key_of(source, receive.id)]);

  if (!std::exchange(has_wildcards_, true)) {
    for (Envelope& envelope : all_.messages) file_for_wildcards(envelope);
  }
  if (source != kAny) return post_in(by_source_[source]);
  if (receive.id != kAny) return post_in(by_tag_[receive.id]);
  post_in(all_);
}

bool Mailbox::try_match(Envelope& envelope) {
  while (TaggedReceive* receive = next_receive(envelope.label.source, envelope.id)) {
    leave_list<>(*receive);
    receive->found_source = envelope.label.source;
    if (matcher_.match(*receive, envelope)) return true;
  }
  return false;
}

void Mailbox::put_back(Envelope& envelope) {
  if (try_match(envelope)) return;
  insert_in_order(exact_[key_of(envelope.label.source, envelope.id)].messages, envelope);
  insert_in_order(all_.messages, envelope);
  if (!has_wildcards_) return;
  insert_in_order(by_source_[envelope.label.source].messages, envelope);
  insert_in_order(by_tag_[envelope.id].messages, envelope);
}

void Mailbox::offer(Envelope& envelope) {
  if (try_match(envelope)) return;
  if (drops_payloads_ && envelope.payload != Envelope::Payload::announced) [[unlikely]]
    return Receiver::release(envelope);
  exact_[key_of(envelope.label.source, envelope.id)].messages.push_back(envelope);
  all_.messages.push_back(envelope);
  if (has_wildcards_) file_for_wildcards(envelope);
}

[[gnu::noinline]] void Mailbox::file_for_wildcards(Envelope& envelope) {
  by_source_[envelope.label.source].messages.push_back(envelope);
  by_tag_[envelope.id].messages.push_back(envelope);
}

}  // namespace halyard::protocol
