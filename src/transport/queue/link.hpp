#pragma once

#include <halyard/core/settings.hpp>
#include <memory>
#include <vector>

#include "progress/exit_watch.hpp"
#include "transport/link.hpp"
#include "transport/queue/bypass.hpp"
#include "transport/queue/link_set.hpp"

namespace halyard::queues {

/// Carries one channel's frames, and its lifeline, between two ranks of a host. Either side can
/// open it and write with no word from the other. Each pair of ranks can have one link, once.
class Link final : public transport::Link {
 public:
  /// `exit` is null for a rank's link to itself.
  Link(std::shared_ptr<LinkSet> set, int rank, std::shared_ptr<ExitWatch> exit,
       const Settings& settings);
  ~Link() override;

  /// Call it before `attach`. `obstacle` is what is known without opening the bypass.
  void reach_devices(Bypass::MakePort make_port, std::string obstacle);

  /// Takes frames with any token, because only the peer writes to the queue.
  void attach(Owner& owner, protocol::FrameSink& sink, std::uint64_t token) override;
  std::byte* place_for(std::size_t size, SmallFrame& /*spare*/) override { return reserve(size); }
  bool try_send(Bytes frame) override;
  bool has_room_for(std::size_t frames, std::size_t bytes) override;
  bool send(protocol::OutgoingFrame& frame) override;
  void pause_reading() override { pause_at_ = 0; }
  // Only device memory goes this way, and only after `can_reach`.
  void send_zero_copy(Bytes head, ConstView payload, void* send) override {
    device_link()->send_zero_copy(head, payload, send);
  }
  void land(void* chunk, std::span<const MutableView> places, void* landing) override {
    device_link()->land(chunk, places, landing);
  }
  void drop(void* chunk) override { device_link()->drop(chunk); }
  bool send_on_lifeline(Bytes bytes) override;
  void expect_device_payload() override;
  bool can_reach(ConstView on_device, Use use) override;
  bool has_staged() override;
  [[nodiscard]] bool may_find_device_obstacle() const override;
  bool is_peer_alive() override {
    return !has_ended_ && (exit_ == nullptr || !exit_->has_exited());
  }
  unsigned poll() override;
  [[nodiscard]] const char* failure() const override {
    if (!failure_.empty()) return failure_.c_str();
    return device_link() == nullptr ? nullptr : device_link()->failure();
  }
  [[nodiscard]] error_code device_fault() const override {
    return device_link() == nullptr ? error_code{} : device_link()->device_fault();
  }
  void close() override;
  bool try_release() override;
  void release_now() override;

 private:
  friend LinkSet;

  /// A link is polled unless it is `cold`. From `cooling` on, its peer has been asked for marks.
  enum class Activity : std::uint8_t { active, idle, cooling, cold };

  /// With `is_brief`, it returns as soon as a frame has ended somebody's wait.
  unsigned make_progress(bool is_brief) {
    if (reader_.has_record() || frame_ != nullptr) [[unlikely]]
      return read_and_write(is_brief);
    slip_.on_empty_poll(loop_.sends());
    return 0;
  }

  [[nodiscard]] transport::Link* device_link() const {
    return bypass_ == nullptr ? nullptr : bypass_->link();
  }
  [[nodiscard]] bool may_bypass() const {
    return bypass_ != nullptr && device_obstacle_.empty() && is_writable();
  }
  [[nodiscard]] BypassEnd& own_end() const {
    return set_->layout().bypass_end(set_->own_rank(), rank_);
  }
  [[nodiscard]] const BypassEnd& peers_end() const {
    return set_->layout().bypass_end(rank_, set_->own_rank());
  }
  void share_obstacle(std::string obstacle);
  std::byte* reserve(std::size_t size) { return is_writable() ? writer_.reserve(size) : nullptr; }
  [[nodiscard]] bool is_writable() const { return !has_ended_ && !provenance_.is_inherited(); }
  unsigned read_and_write(bool is_brief);
  unsigned read(bool is_brief);
  bool take_part(RecordKind kind, Bytes bytes);
  void write();
  void mark_if_asked();
  void read_control();
  void fail(const char* cause);
  void stop_reading(const char* cause);

  QueueReader reader_;
  QueueWriter writer_;
  /// The frame that waits for room, and how many of its bytes are in the queue.
  protocol::OutgoingFrame* frame_ = nullptr;
  std::size_t written_ = 0;
  protocol::FrameSink* sink_ = nullptr;
  Control& own_;
  const Control& peers_;
  /// The peer's count of requests for a mark, as of the last mark.
  std::uint64_t requests_answered_ = 0;
  /// The reader publishes its position when it gets here.
  std::uint64_t next_report_ = 0;
  /// The position at which the running `read` ends.
  std::uint64_t pause_at_ = 0;
  std::size_t largest_record_;
  Loop& loop_;
  Slip slip_;
  Activity activity_ = Activity::cold;
  bool has_ended_ = false;
  bool reads_ = false;
  Provenance provenance_;

  std::shared_ptr<LinkSet> set_;
  int rank_;
  std::string failure_;
  Clock::time_point asked_at_;
  std::vector<std::byte> parts_;
  std::size_t lifeline_read_ = 0;
  std::size_t lifeline_written_ = 0;
  Bypass::MakePort make_port_;
  std::unique_ptr<Bypass> bypass_;
  std::shared_ptr<ExitWatch> exit_;
  ExitWatch::Listener on_exit_;
};

}  // namespace halyard::queues
