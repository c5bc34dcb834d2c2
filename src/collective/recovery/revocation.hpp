#pragma once

#include <set>

#include "collective/notices.hpp"

namespace halyard::collective {

/// Spreads the revocation of a communicator. Each rank that hears of it tells those that are 1, 2,
/// 4 and so on places after it, and in the stead of one that has gone, the next. So it reaches all,
/// whoever dies, and a rank that computes holds up no other.
class Revocation final : private Notices::Listener {
 public:
  /// `on_revoked` is called once, with the rank that revoked.
  Revocation(job::Job& job, Notices& notices, const job::Group& group,
             std::function<void(int rank)> on_revoked);

  [[nodiscard]] bool has_begun() const { return origin_ != kNobody; }
  void begin(int origin);
  void on_job_news();
  /// All ranks have come to an agreement, so none is still blocked.
  void on_agreement() { informers_.clear(); }
  void close();

 private:
  void on_notice(const Notice& notice, std::string_view body) override;
  void tell(int rank);

  job::Job& job_;
  Notices& notices_;
  const job::Group& group_;
  std::function<void(int)> on_revoked_;
  int origin_ = kNobody;
  std::set<int> told_;
  /// The ranks that have dropped the communicator.
  std::set<int> absent_;
  /// The ranks that count on this one to pass the revocation on.
  std::set<int> informers_;
};

}  // namespace halyard::collective
