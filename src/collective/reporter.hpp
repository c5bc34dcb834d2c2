#pragma once

#include <optional>
#include <vector>

#include "diagnosis/status_page.hpp"
#include "job/group.hpp"
#include "memory/per_process.hpp"
#include "progress/pending.hpp"

namespace halyard::collective {

/// Collects this rank's report from the communicators of a job, and keeps it on the status page.
class Reporter final : private Observer {
 public:
  /// An operation that a communicator has, with the communicator's own ranks.
  struct Entry {
    diagnosis::Operation operation;
    /// Null for an agreement.
    Pending* pending = nullptr;
  };

  /// A communicator.
  class Source : public ListHook<Source> {
   public:
    [[nodiscard]] virtual const job::Group& group() const = 0;
    /// Each adds its items until the list has `most`.
    virtual void list_operations(std::vector<Entry>& entries, std::size_t most) = 0;
    virtual void list_unmatched(std::vector<diagnosis::Unmatched>& messages, std::size_t most) = 0;

   protected:
    ~Source() = default;

   private:
    friend Reporter;
    /// Found when they are first needed.
    std::vector<diagnosis::Members> members_;
  };

  explicit Reporter(job::Job& job);

  void add(Source& source) { sources_.push_back(source); }
  /// The page goes with the last source.
  void remove(Source& source);
  void note_agreement_ended(const Source& source) { on_end(&source, {}); }

  /// A report of this moment. If it lists `subject`, no other operation counts as blocking.
  [[nodiscard]] diagnosis::Report look(const Pending* subject = nullptr);

 private:
  struct Listed {
    diagnosis::Operation operation;
    /// The `Pending`, or the `Source` for an agreement.
    const void* key = nullptr;
    Pending* pending = nullptr;
    Source* source = nullptr;
  };

  void on_beat() override;
  void on_end(const void* operation, const error_code& error) override;
  std::vector<Listed> list_operations(const Pending* subject);
  diagnosis::Report make_report(std::vector<Listed>& listed);
  static void add_members(Source& source, diagnosis::CommunicatorId id, diagnosis::Report& report);
  [[nodiscard]] diagnosis::Duration waited_so_far(const void* key, diagnosis::Duration now) const;
  [[nodiscard]] unsigned successes() const;
  [[nodiscard]] bool has_moved_since_beat() const;
  void publish();

  job::Job& job_;
  Scheduler& scheduler_ = job_.engine();
  List<Source, Source> sources_;
  Provenance provenance_;
  std::optional<diagnosis::StatusPage> page_;
  /// What the page has, with the key of each operation, and the time of the beat that made it.
  diagnosis::Report published_;
  std::vector<const void*> keys_;
  diagnosis::Duration beat_time_{};
  /// The waits that had ended at the last beat, other than by a timeout.
  unsigned successes_ = 0;
  bool has_succeeded_ = false;
};

/// The id that all ranks of the group know it by.
diagnosis::CommunicatorId id_of(const job::Job& job, const job::Group& group);

}  // namespace halyard::collective
