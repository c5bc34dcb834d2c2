#pragma once

#include "communicator/state.hpp"
#include "progress/pending.hpp"

namespace halyard::communicator {

/// An `agree` or a `shrink`. The other ranks count on it once it has started, so a timeout or a
/// cancellation ends only its request, and it runs on.
class Recovery : public Resource, protected collective::Agreements::Operation {
 public:
  /// `tells_launcher` is false if the program has not asked for it.
  static void start(const std::shared_ptr<Recovery>& recovery, bool tells_launcher = true);

 protected:
  Recovery(CommunicatorState& communicator, Request& request, Timeout timeout);

  /// Not after `on_failure`.
  [[nodiscard]] CommunicatorState& communicator() const { return communicator_; }
  [[nodiscard]] messaging::Engine& engine() const { return engine_; }

  /// Ends the operation whose turn it is.
  template <class Result>
  void succeed(Result result) {
    if (pending_ != nullptr) pending_->result<Result>() = std::move(result);
    finish({});
  }
  void finish(const error_code& error);
  /// For a decision to which another rank has contributed by the other kind of operation.
  void finish_for_mismatch();

  /// Tells the launcher that the survivors have recovered from the loss of those ranks.
  void report_done_without(const collective::Agreement::Ranks& absent) const;

  [[nodiscard]] bool is_wanted() const { return pending_ != nullptr; }
  void report(const error_code& error);
  /// Called when it is out of the queue. It must retire this object, now or later.
  virtual void wind_down() { engine_.resources().retire(*this); }

 private:
  void shut_down() override {}
  void on_failure(const error_code& error) final;
  void cancel(const error_code& reason);
  void keep_launcher_told();

  CommunicatorState& communicator_;
  messaging::Engine& engine_;
  Pending* pending_;
  CallbackTimer next_report_{[this] { keep_launcher_told(); }};
};

}  // namespace halyard::communicator
