#pragma once

#include <map>
#include <optional>

#include "collective/notices.hpp"
#include "collective/reporter.hpp"

namespace halyard::collective {

/// Explains a job's timeouts. Shortly before one, it asks the awaited ranks for their reports, and
/// then the ranks that those wait for. The timeout itself waits for no answer.
class Inquiry final : public Inquirer, private Notices::JobListener {
 public:
  Inquiry(job::Job& job, Notices& notices, Reporter& reporter);

  void inquire(const Pending& operation) override;
  error_code explain_timeout(const Pending& operation) override;

 private:
  struct Question {
    Clock::time_point time;
    /// A rank gets no other question while one is open, so that none pile up at a stopped rank.
    bool is_open = true;
    std::optional<diagnosis::Report> answer{};
  };

  void on_job_notice(int sender, Notice::Kind kind, std::string_view body) override;
  [[nodiscard]] std::vector<int> awaited_by(const diagnosis::Report& report) const;
  void ask_awaited(const diagnosis::Report& report);
  [[nodiscard]] std::string diagnose(const Pending& operation) const;

  job::Job& job_;
  Notices& notices_;
  Reporter& reporter_;
  /// The latest to each rank.
  std::map<int, Question> questions_;
  std::size_t questions_left_ = 0;
  /// The last diagnosis. A program that polls gets the same again and again, and logs it once.
  std::string last_text_;
  error_code last_error_;
};

}  // namespace halyard::collective
