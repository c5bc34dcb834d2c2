// A `join` with a ticket: the newcomer's side of a `grow`.

#include <sys/epoll.h>

#include "bootstrap/fields.hpp"
#include "communicator/growth.hpp"
#include "core/background.hpp"

namespace halyard::communicator {
namespace {

class Newcomer final : public Growth {
 public:
  Newcomer(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
           bootstrap::Venue ticket, bool is_replacement)
      : Growth{engine, request, timeout},
        ticket_{std::move(ticket)},
        is_replacement_{is_replacement},
        watch_{engine.poller(), [this] {
                 watch_.stop();
                 wake();
               }} {}

 private:
  using Word = bootstrap::Word;

  void advance() override {
    if (!admission_) return seek_admission();
    if (rank_0_ == nullptr) {
      bootstrap::Admitted admitted = admission_->result();
      rank_0_ = std::make_unique<bootstrap::Branch>(std::move(admitted.rank_0));
      join(admitted.assignment, {},
           is_replacement_ ? std::optional{bootstrap::process_number()} : std::nullopt);
    }
    std::optional<Word> word;
    if (attempt([&] { word = rank_0_->try_receive(); }))
      return finish(explained(Error::peer_lost, "rank 0 has gone in the middle of the grow"));
    if (word && word->kind == Word::Kind::failure)
      return finish(explained(Error::peer_lost, "the grow has failed: " + word->body));
    if (word && (word->kind != Word::Kind::start || !has_reported_)) bootstrap::refuse_damage();
    if (word) return confirm();
    if (has_joined() && !std::exchange(has_reported_, true))
      rank_0_->try_send({Word::Kind::report});
    watch_.start(rank_0_->socket().number(), EPOLLIN);
  }

  void seek_admission() {
    admission_.emplace([ticket = ticket_, is_replacement = is_replacement_, limit = deadline(),
                        variables = bootstrap::Environment{}, stop = stop_.get_token()] {
      return is_replacement ? bootstrap::seek_admission(variables, limit, stop)
                            : bootstrap::seek_admission(ticket, limit, stop);
    });
    watch_.start(admission_->descriptor(), EPOLLIN);
  }

  void let_go(const error_code& /*error*/) override {
    stop_.request_stop();
    watch_.stop();
    admission_.reset();
    rank_0_.reset();
  }

  void on_success() override {
    if (is_replacement_) bootstrap::tell_halyard_run("admitted");
  }

  bootstrap::Venue ticket_;
  bool is_replacement_;
  bool has_reported_ = false;
  std::stop_source stop_;
  std::optional<Background<bootstrap::Admitted>> admission_;
  std::unique_ptr<bootstrap::Branch> rank_0_;
  Watch watch_;
};

}  // namespace

void start_join(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
                const bootstrap::Venue& ticket, bool is_replacement) {
  Growth::start(std::make_shared<Newcomer>(engine, request, timeout, ticket, is_replacement));
}

}  // namespace halyard::communicator
