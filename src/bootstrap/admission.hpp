#pragma once

#include <functional>
#include <list>
#include <stop_token>

#include "bootstrap/branch.hpp"
#include "bootstrap/environment.hpp"
#include "bootstrap/venue.hpp"

// How the newcomers of a `grow` learn their ranks. Each calls at the ticket's venue and says hello.
// Rank 0 answers `welcome` with an `Assignment` once it has enough of them. A newcomer says
// `report` when it is in the new job, and rank 0 says `start` when all are, or else `failure`.
namespace halyard::bootstrap {

/// A rank of a new job, and where that job meets.
struct Assignment {
  /// Throws `launcher_failure` if the bytes are damaged. Any that follow do not count.
  static Assignment decode(std::string_view bytes);
  [[nodiscard]] std::string encode() const;

  int rank = 0;
  int size = 0;
  Venue venue{};
};

/// Rank 0's side. Nothing blocks.
class Admission {
 public:
  /// `on_change` is called from the poller, and must not destroy this object.
  Admission(Poller& poller, Socket listener, const Venue& ticket, int count,
            std::function<void()> on_change);

  /// A newcomer that goes before `assign` is forgotten.
  [[nodiscard]] int missing() const { return count_ - static_cast<int>(newcomers_.size()); }
  /// Gives the newcomers the last ranks. Any further ones wait for the next grow.
  void assign(int size, const Venue& meeting);
  [[nodiscard]] bool have_all_joined() const;
  [[nodiscard]] const error_code& failure() const { return failure_; }
  void tell_all(const Word& word);

 private:
  struct Newcomer {
    Newcomer(Admission& admission, Branch its_branch);

    Branch branch;
    Watch watch;
    bool has_joined = false;
  };

  bool read_hello(HelloAcceptor::Caller& caller);
  void read(Newcomer& newcomer);

  Poller& poller_;
  std::string secret_;
  int count_;
  std::function<void()> on_change_;
  bool has_assigned_ = false;
  error_code failure_;
  std::list<Newcomer> newcomers_;
  HelloAcceptor acceptor_;
};

struct Admitted {
  Branch rank_0;
  Assignment assignment;
};

/// A newcomer's side. It blocks until a grow takes this process in, and throws.
Admitted seek_admission(const Venue& ticket, Deadline deadline, const std::stop_token& stop);
/// The same for a replacement, which asks halyard-run where a grow waits.
Admitted seek_admission(const Environment& variables, Deadline deadline,
                        const std::stop_token& stop);

/// The ticket of halyard-run's replacements. Throws `launcher_failure` if it starts none.
Venue restart_ticket(const Environment& variables);

/// Where one grow is to await replacements. The name is new, so nobody can have bound it before.
Venue venue_for_replacements(const Environment& variables);

/// Has halyard-run send its replacements to `venue`, which must be bound, until it is stopped.
/// Throws `launcher_failure` as soon as halyard-run can no longer bring `count` of them.
void call_replacements(const Environment& variables, const Venue& venue, int count,
                       const std::stop_token& stop);

}  // namespace halyard::bootstrap
