#include "communicator/recovery.hpp"
#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

/// The survivors agree on who they are and on their mailboxes. That gives a communicator with no
/// shared memory, whose duplicate gets some as any new communicator does. Then they agree on
/// whether all have that duplicate, and start over if a rank has failed meanwhile.
class Shrink final : public Recovery, private DeferredTask {
 public:
  Shrink(const detail::ShrinkDescriptor& descriptor, Request& request)
      : Recovery{communicator_of(*descriptor.target), request, descriptor.options.timeout} {}

 private:
  using Value = collective::Agreement::Value;

  void begin() override {
    drop_attempt();
    duplicate_.reset();
    mailboxes_ = std::make_unique<Mailboxes>(engine().matcher());
    const job::MailboxIds ids = mailboxes_->ids();
    const std::uint64_t word = (std::uint64_t{ids.tagged} << 32U) | ids.collective;
    communicator().agreements().contribute({.words = {{communicator().group().rank(), word}}});
  }

  void on_decision(const Value& decided) override {
    if (!duplicate_) return duplicate_among(decided);
    if (decided.absent != absent_) return begin();
    // The decision may count a rank whose end has failed the others' duplicates since.
    if (decided.flags == 0 && !std::exchange(has_failed_among_these_, true)) return begin();
    if (duplicate_->error) return finish(duplicate_->error);
    if (decided.flags == 0) {
      return finish(explained(Error::collective_cancelled,
                              "another rank could not make the shrunken communicator"));
    }
    report_done_without(absent_);
    is_wanted() ? succeed(std::move(duplicate_->result)) : finish({});
  }

  void duplicate_among(const Value& survivors) {
    const job::Group& all = communicator().group();
    if (std::exchange(absent_, survivors.absent) != survivors.absent)
      has_failed_among_these_ = false;
    if (std::cmp_not_equal(survivors.words.size() + absent_.size(), all.size()))
      return finish_for_mismatch();
    std::vector<job::Group::Member> members;
    members.reserve(survivors.words.size());
    for (const auto& [rank, word] : survivors.words) {
      members.push_back(
          {all[rank].job_rank,
           {static_cast<std::uint32_t>(word >> 32U), static_cast<std::uint32_t>(word)}});
    }
    by_messages_ = communicator().make_by_messages(std::move(members), std::move(mailboxes_));

    detail::SplitDescriptor dup{.target = detail::HandleAccess::state_of(by_messages_),
                                .what = detail::Collective::dup,
                                .options = {}};
    is_duplicating_ = true;
    detail::submit_or_refuse(dup, duplicate_.emplace().begin<&Shrink::on_duplicated>(*this));
  }

  void on_duplicated(const Request& /*duplicate*/) { engine().loop().defer(*this); }

  void run_deferred() override {
    is_duplicating_ = false;
    if (is_over_) return wind_down();
    if (duplicate_) communicator().agreements().contribute({.flags = duplicate_->error ? 0U : 1U});
  }

  void drop_attempt() {
    end_now(by_messages_);
    if (duplicate_) end_now(duplicate_->result);
  }

  void wind_down() override {
    is_over_ = true;
    drop_attempt();
    if (!is_duplicating_) Recovery::wind_down();
  }

  std::unique_ptr<Mailboxes> mailboxes_;
  collective::Agreement::Ranks absent_;
  Communicator by_messages_;
  std::optional<PartOf<Communicator, Shrink>> duplicate_;
  bool has_failed_among_these_ = false;
  bool is_duplicating_ = false;
  bool is_over_ = false;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(ShrinkDescriptor& descriptor, Request& request) {
  communicator::Recovery::start(std::make_shared<communicator::Shrink>(descriptor, request));
}

std::string describe(const ShrinkDescriptor& /*descriptor*/) { return "shrink"; }

HALYARD_INSTANTIATE_POLLED(ShrinkDescriptor);

}  // namespace halyard::detail
