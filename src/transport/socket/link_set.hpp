#pragma once

#include <memory>
#include <vector>

#include "core/file_descriptor.hpp"
#include "progress/loop.hpp"
#include "transport/socket/records.hpp"

namespace halyard::sockets {

class Link;

/// Polls a worker's socket links. A few busy ones are hot: they are read directly, which saves a
/// system call and the kernel's bookkeeping for each message. The rest share one epoll set, so that
/// idle peers cost nothing.
class LinkSet final : public EventSource {
 public:
  /// Throws a system error.
  explicit LinkSet(Loop& loop);
  LinkSet(const LinkSet&) = delete;
  LinkSet& operator=(const LinkSet&) = delete;
  ~LinkSet() { leave_loop(); }

  /// Throws a system error.
  void add(Link& link);
  void remove(Link& link);
  /// The link has begun or ceased to wait for room in its socket.
  void update(Link& link);

  bool arm() override;
  void poll_neglected() override;

  /// Delivers what has arrived. The work is bounded, so a peer that keeps sending cannot hold it
  /// up.
  void catch_up();

  Scratch& scratch() { return *scratch_; }
  void note_read(std::size_t bytes) { bytes_read_ += bytes; }

 private:
  unsigned poll_links();
  unsigned poll_cold_links(unsigned most);
  unsigned links_for_this_step();
  bool control(int operation, Link& link) const;
  void heat(Link& link);
  bool cool(Link& link);

  FileDescriptor epoll_;
  std::unique_ptr<Scratch> scratch_ = std::make_unique_for_overwrite<Scratch>();
  std::vector<Link*> hot_;
  std::size_t cold_ = 0;
  /// Counts polls, and jumps when the worker sleeps.
  std::uint64_t time_ = 0;
  std::uint64_t last_cold_event_ = 0;
  /// Since the last wait that found cold links ready, and how many it found.
  std::size_t bytes_read_ = 0;
  unsigned links_read_ = 0;
  unsigned last_step_ = 0;
  /// How many waits in a row have found as many links as they asked for.
  unsigned full_waits_ = 0;
};

}  // namespace halyard::sockets
