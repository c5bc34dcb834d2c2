#pragma once

#include <cstdint>
#include <halyard/collective/communicator.hpp>
#include <memory>

// A partitioned message goes again and again between the same two buffers, and in each round its
// parts move as they get ready. Sends and receives of one tag are paired in the order in which they
// were opened, and never meet ordinary ones. The two sides may cut their buffers differently.
// Any thread may call these. After an error, all later rounds fail with it.

namespace halyard::communicator {

struct Partitions {
  /// The communicator, which must outlive all calls and rounds.
  detail::Object* target = nullptr;
  int rank = 0;
  int tag = 0;
  MutableView data;
  /// It divides the size of `data`.
  std::size_t count = 0;
};

class HALYARD_API PartitionedSend {
 public:
  static std::shared_ptr<PartitionedSend> open(const Partitions& partitions);

  /// Begins a round, for a polled request. The last one must be done.
  virtual void start(detail::Request& round) = 0;
  /// The partitions must exist. Throws `bad_argument` if one was sent in this round already.
  virtual void send(std::size_t first, std::size_t count) = 0;

 protected:
  ~PartitionedSend() = default;
};

class HALYARD_API PartitionedReceive {
 public:
  static std::shared_ptr<PartitionedReceive> open(const Partitions& partitions);

  /// The result is the size of the sender's buffer. What does not fit is dropped.
  virtual void start(detail::RequestOf<std::uint64_t>& round) = 0;
  /// It polls. True for all partitions once the round is done, also if that has failed.
  virtual bool has_arrived(std::size_t partition) = 0;

 protected:
  ~PartitionedReceive() = default;
};

}  // namespace halyard::communicator
