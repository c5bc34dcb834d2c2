#pragma once

#include "bootstrap/admission.hpp"
#include "communicator/join.hpp"
#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {

/// What a member and a newcomer share in a `grow`. Both join a new job, and once all are known to
/// have it, they agree there. A rank that gives up before it has contributed leaves that job, and
/// so is absent. The agreement therefore gives all the same outcome.
class Growth : public Resource, private DeferredTask {
 public:
  static void start(const std::shared_ptr<Growth>& growth);

 protected:
  template <class Result>
  using Step = PartOf<Result, Growth>;

  Growth(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout);

  /// Takes whatever steps are due, up to `confirm`. What it throws ends the operation.
  virtual void advance() = 0;
  /// Lets go of all but the new job. It is called again at the end.
  virtual void let_go(const error_code& error) = 0;
  virtual void on_success() {}
  /// Lets go of what a step has brought after the end.
  virtual void on_late_step() {}
  /// Whether the other ranks count on this step, so that it must run on after the end.
  [[nodiscard]] virtual bool must_complete(const Request& /*step*/) const { return false; }

  /// Has `advance` called from the loop.
  void wake() { engine_.loop().defer(*this); }

  template <class Result>
  Request& begin(Step<Result>& step) {
    steps_.push_back(&step);
    return step.template begin<&Growth::on_step_done>(*this);
  }

  template <class Descriptor>
  void submit(Descriptor descriptor, Step<typename Descriptor::Result>& step) {
    detail::submit_or_refuse(descriptor, begin(step));
  }

  /// `listener` is rank 0's.
  void join(const bootstrap::Assignment& own, Socket listener, std::optional<int> process_number);
  /// Whether the join has ended well. Throws its error.
  [[nodiscard]] bool has_joined() const;
  /// Begins the agreement in the new job, which ends the operation.
  void confirm();
  void finish(const error_code& error);

  [[nodiscard]] messaging::Engine& engine() const { return engine_; }
  [[nodiscard]] bootstrap::Deadline deadline() const { return deadline_; }
  [[nodiscard]] bool is_confirming() const { return confirmed_.has_begun(); }
  [[nodiscard]] const Step<Communicator>& joined() const { return joined_; }

 private:
  void shut_down() final { finish(aborted()); }
  void run_deferred() final;
  void on_step_done(const Request& step);
  void conclude();

  messaging::Engine& engine_;
  bootstrap::Deadline deadline_;
  Pending* pending_;
  std::vector<Request*> steps_;
  /// It runs on after the end, but does not keep the executor running.
  const Request* leftover_ = nullptr;
  Step<Communicator> joined_;
  Step<Agreed> confirmed_;
};

}  // namespace halyard::communicator
