#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "collective/group.hpp"
#include "collective/job/segment_inbox.hpp"

namespace halyard::collective {

/// A collective that may end with a new shared segment. It takes up to three rounds, each an
/// allgather: what every rank wants, where the segments are, and whether all have mapped them.
/// If a rank cannot open its segment, the maker passes it in two more.
class Sharing : public PendingCollective {
 protected:
  struct Wish {
    std::int64_t first = 0;
    std::int64_t second = 0;
    MailboxIds mailboxes{};
  };

  struct Segment {
    /// The rank that makes the one for this rank, or `kNobody`.
    int maker = kNobody;
    std::size_t size = 0;
  };

  Sharing(Group& group, detail::Completion& completion, Timeout timeout, detail::Collective what,
          const Wish& own);

  /// Null ends the rounds, and then this must have completed. All ranks must decide alike.
  virtual std::optional<Segment> on_wishes(const std::vector<Wish>& wishes) = 0;

  /// Must complete. `trouble` is that of the first rank that could not make or map its segment.
  virtual void on_shared(SharedSegment segment, const error_code& trouble) = 0;

  [[nodiscard]] Group& group() const { return group_; }

 private:
  struct Report {
    SharedSegment::Handle handle;
    /// The rank that must pass its segment to the inbox, or `kNobody`.
    std::int64_t maker = kNobody;
    SegmentInbox::Name inbox{};
    Verdict trouble;
  };

  enum class Round : std::uint8_t { wishes, handles, results, passed, taken };

  template <class Record>
  void gather(std::vector<Record>& records);
  template <class Action>
  void report_on(Action action);
  [[nodiscard]] error_code first_trouble() const;
  void open_segment(Report& report);
  void pass_segment();
  bool on_call_done() final;

  Group& group_;
  Round round_ = Round::wishes;
  std::vector<Wish> wishes_;
  std::vector<Report> reports_;
  Segment plan_;
  SharedSegment::Handle handle_;
  std::optional<SegmentInbox> inbox_;
  SharedSegment segment_;
};

}  // namespace halyard::collective
