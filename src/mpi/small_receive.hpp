#pragma once

#include "mpi/request.hpp"
#include "mpi/status.hpp"

namespace halyard::mpi {

/// Describes what a receive has found, and throws if that did not fit into `room` bytes.
inline void report_received(const Status& found, std::size_t room, MPI_Status* status) {
  describe(status, found.source, found.tag, static_cast<MPI_Count>(std::min(found.size, room)));
  if (found.size <= room) [[likely]]
    return;
  fail(MPI_ERR_TRUNCATE, "the message with tag ", found.tag, " from rank ", found.source, " has ",
       found.size, " bytes, but the buffer has ", room);
}

/// The request of a receive into a few plain elements. Once it has succeeded it is kept for the
/// next, with its handle and its share in the communicator, which cost more than a message does.
class SmallReceive final : public Request {
 public:
  static MPI_Request issue(Comm& comm, collective::BareReceive& wanted);

  /// So that the spare ones keep no communicator alive.
  static void drop_spares();

  /// Gathers requests, which become spare when it goes.
  class Spares {
   public:
    Spares() = default;
    Spares(const Spares&) = delete;
    Spares& operator=(const Spares&) = delete;
    ~Spares() {
      if (first_ != nullptr) hand_in();
    }

    /// Completes a request that `has_simply_succeeded`.
    void add(SmallReceive& receive, MPI_Status* status) {
      if (!std::exchange(receive.is_active, false)) [[unlikely]]
        refuse_request(receive.handle_);  // It stood twice in an array.
      report_received(receive.completion_.result, receive.room_, status);
      if (first_ == nullptr) last_ = &receive;
      receive.next_spare_ = std::exchange(first_, &receive);
    }

   private:
    void hand_in();

    SmallReceive* first_ = nullptr;
    SmallReceive* last_ = nullptr;
  };

  SmallReceive() { is_small_receive = true; }
  [[nodiscard]] Remnant remnant() const override { return Remnant::nothing; }

  /// Null if the request is of another kind.
  static SmallReceive* from(Request& request) {
    return request.is_small_receive ? static_cast<SmallReceive*>(&request) : nullptr;
  }

  /// Once it is done.
  [[nodiscard]] bool has_simply_succeeded() const {
    return !completion_.error && completion_.result.size <= room_;
  }

 private:
  static SmallReceive& make();

  void finish(MPI_Status& status) override {
    check(completion_.error);
    report_received(completion_.result, room_, &status);
  }

  MPI_Request handle_ = MPI_REQUEST_NULL;
  SmallReceive* next_spare_ = nullptr;
  std::size_t room_ = 0;
  detail::CompletionOf<Status> completion_;
};

}  // namespace halyard::mpi
