#pragma once

#include <vector>

#include "core/background.hpp"
#include "job/note_delivery.hpp"
#include "messaging/engine.hpp"
#include "net/socket.hpp"

namespace halyard::job {

/// Delivers notes by TCP, each until the receiver's kernel has it or the receiver has gone. It has
/// a thread of its own, because a program that has left its job may not poll its worker again.
class NoteCourier final : public Resource {
 public:
  /// The `held` sockets stay open until the end, so that no rank finds this one gone before it has
  /// the note. It waits up to half a second, because the process may call `_exit` next. The
  /// worker's end, or `exit`, waits for the rest if the courier `is_patient`. Throws a system
  /// error.
  NoteCourier(messaging::Engine& engine, std::vector<NoteParcel> parcels, std::vector<Socket> held,
              bool is_patient);

  static void log_failure(const error_code& error);

  void shut_down() override {}
  [[nodiscard]] bool wants_to_linger() const override { return is_patient_; }
  [[nodiscard]] bool has_undelivered_sends() const override { return is_patient_; }
  void destroy() override;

 private:
  void wait(Clock::time_point end) const;
  void on_finished();

  messaging::Engine& engine_;
  bool is_patient_;
  Background<void> deliveries_;
  Watch finished_;
};

}  // namespace halyard::job
