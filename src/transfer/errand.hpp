#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "messaging/handles.hpp"
#include "messaging/pending.hpp"
#include "transfer/access.hpp"
#include "transfer/watched.hpp"

namespace halyard::transfer {

/// One access by messages: its call, and for a read the fetch of its reply.
class Errand {
 public:
  /// Starts it. `watcher` is requested whenever it can advance.
  Errand(messaging::Connection& connection, messaging::Service& watcher, const Access& access,
         ConstPieces out, MutablePieces in);
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  /// It must be over.
  ~Errand();

  /// True once it is over.
  bool advance();
  void cancel(const error_code& reason, messaging::Rest rest);

  [[nodiscard]] const error_code& error() const { return error_; }
  [[nodiscard]] const Answer& answer() const { return answer_; }

 private:
  bool end(const error_code& error);
  bool take_answer();

  messaging::Connection& connection_;
  messaging::Service& watcher_;
  bool changes_region_;
  std::vector<std::byte> header_;
  MutablePieces in_;
  Sending call_;
  std::optional<Fetching> fetch_;
  Answer answer_;
  error_code error_;
};

/// A user's operation that is made of errands. It completes when none is left and it has no more to
/// do.
class PendingErrands : public messaging::Transfer,
                       public messaging::Service,
                       private messaging::TransferOrder::Entry {
 public:
  void serve() final;

 protected:
  /// It keeps `target`, and so the connection.
  PendingErrands(detail::Object& target, messaging::Connection& connection,
                 detail::Completion& completion, Timeout timeout);

  /// Does a bounded amount of work, and returns true when there is no more but the errands.
  /// It and the next throw to fail the operation, and are not called after that.
  virtual bool go_on() = 0;
  virtual void on_answer(const Answer& /*answer*/) {}

  void start_errand(const Access& access, ConstPieces out = {}, MutablePieces in = {});
  /// An ordinary message, which counts as an errand.
  void start_message(MessageId id, ConstView data);
  [[nodiscard]] std::size_t errands() const { return errands_.size(); }

 private:
  messaging::Connection* try_cancel(const error_code& reason, messaging::Rest rest) final;
  [[nodiscard]] std::uint64_t bytes_moved(const Counters& counters) const final {
    return counters.bytes_sent + counters.bytes_received;
  }
  void note(const error_code& error);
  void finish();
  /// True if none is left.
  bool collect();

  std::shared_ptr<messaging::Handle> target_;
  messaging::Connection& connection_;
  std::list<Errand> errands_;
  std::optional<Sending> message_;
  error_code error_;
};

}  // namespace halyard::transfer
