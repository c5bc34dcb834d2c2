#pragma once

#include <functional>
#include <halyard/core/settings.hpp>
#include <memory>
#include <string>

#include "job/rank_dialer.hpp"

namespace halyard::job {

/// Asks a rank of another node why the connection to it has ended. A rank that was cut off for a
/// while finds its connections ended too, and must not take those who gave up on it for dead.
class Inquest {
 public:
  enum class Finding : std::uint8_t {
    /// The rank has gone, or does not answer at once. Another finding may follow.
    gone,
    /// Its whole host cannot be reached.
    silent,
    /// It lives, and has given up on this rank.
    expelled,
  };

  /// The notes that go to and fro at the rank's port for notes.
  struct Words {
    std::string question;
    std::string expulsion;
  };

  /// `on_finding` must not destroy the inquest.
  Inquest(Poller& poller, const Settings& settings, Contact for_notes, Words words,
          std::function<void(Finding)> on_finding);

  /// For a rank that counts as gone. If it came back and were asked, it would give this one up.
  /// Only its host's silence is still of interest.
  void withdraw_question() { words_.question.clear(); }

 private:
  void on_dialled(const error_code& error, Socket socket);
  void on_tick();
  void read_answer();
  void finish(Finding finding);

  Poller& poller_;
  Clock::duration peer_timeout_;
  Words words_;
  std::function<void(Finding)> on_finding_;
  std::unique_ptr<RankDialer> dialer_;
  int ticks_ = 0;
  CallbackTimer next_tick_{[this] { on_tick(); }};
  Socket socket_;
  Watch answer_;
  std::string heard_;
};

}  // namespace halyard::job
