#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "collective/job/transit.hpp"
#include "collective/signature.hpp"
#include "collective/verdict.hpp"

namespace halyard::collective {

/// What a communicator's ranks tell each other when a collective stalls or fails.
struct Notice {
  enum class Kind : std::uint32_t { question, answer, verdict };

  // In an answer, what may stand for the rank that is awaited.
  static constexpr std::int32_t kNotStarted = -1;
  static constexpr std::int32_t kPassed = -2;
  /// It has dropped the communicator, or is too far ahead to remember the call.
  static constexpr std::int32_t kLostTrack = -3;

  Kind kind{};
  // The communicator, by the ids of its tagged mailboxes, and ranks in it.
  std::uint32_t to_group = 0;
  std::uint32_t from_group = 0;
  std::int32_t to = 0;
  std::int32_t from = 0;
  std::int32_t awaited = 0;
  /// The asker's current call.
  std::uint64_t call = 0;
  Verdict verdict{};
  History history{};

  [[nodiscard]] Notice answer(std::int32_t state) const {
    return {Kind::answer, from_group, to_group, from, to, state, call};
  }
};

static_assert(std::has_unique_object_representations_v<Notice>);

/// Carries a job's notices, each as the header of an empty message.
class Notices final : private messaging::Service {
 public:
  /// Called from the loop, with the sender's rank in the job.
  using OnNotice = std::function<void(int, const Notice&)>;

  Notices(messaging::Engine& engine, Mesh& mesh, int rank, const std::vector<Card>& cards,
          std::unique_ptr<protocol::Mailbox> mailbox, OnNotice on_notice);
  Notices(const Notices&) = delete;
  Notices& operator=(const Notices&) = delete;
  ~Notices() = default;

  /// It is lost if the rank has gone.
  void send(int rank, const Notice& notice);

  /// Passes on all that have arrived.
  void serve() override;

  void close();

 private:
  struct Receive final : Incoming {
    explicit Receive(Notices& its_owner);
    void finish(const error_code& error) override;

    using Incoming::found;
    Notices& owner;
    std::optional<error_code> result;
  };

  void listen();

  messaging::Engine& engine_;
  Mesh& mesh_;
  int rank_;
  const std::vector<Card>& cards_;
  std::unique_ptr<protocol::Mailbox> mailbox_;
  OnNotice on_notice_;
  std::optional<Receive> receive_;
  bool closed_ = false;
};

}  // namespace halyard::collective
