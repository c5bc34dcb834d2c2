#pragma once

#include <chrono>
#include <halyard/core/export.hpp>
#include <halyard/core/key.hpp>
#include <halyard/core/timeout.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace halyard {

namespace detail {
struct InvitationState;
}

/// A store that all ranks of a job can reach, such as PyTorch's. Keys and values are printable.
///
/// A join calls it from a thread of Halyard's, one call at a time, and joins that run at once may
/// call it at once. A join that succeeds has let go of the store. After a timeout or a cancellation
/// one more call may run, and that thread then drops its reference, which may be the last. An
/// exception fails the join with `launcher_failure`.
class HALYARD_API KeyValueStore {
 public:
  KeyValueStore() = default;
  KeyValueStore(const KeyValueStore&) = delete;
  KeyValueStore& operator=(const KeyValueStore&) = delete;
  virtual ~KeyValueStore() = default;

  /// Replaces any earlier value.
  virtual void set(const std::string& key, const std::string& value) = 0;
  /// Waits until the key has a value, or returns nothing after `timeout`, which is at most 1 s.
  virtual std::optional<std::string> get(const std::string& key,
                                         std::chrono::milliseconds timeout) = 0;
};

/// With only a timeout, `join` follows the launcher. Otherwise give either a `ticket`, or a `rank`
/// and a `size` with an `address` or a `store`.
struct JoinOptions {
  Timeout timeout{};
  int rank = -1;
  int size = 0;
  /// The same on all ranks. The default stands for the user's key at an `address`, and for a random
  /// key that passes through a `store`.
  Key key{};
  /// "host:port" of rank 0, which listens there until all have come.
  std::string address{};
  std::shared_ptr<KeyValueStore> store{};
  /// The same on all ranks. Jobs that form through one store at the same time need different names.
  std::string name{};
  /// An `Invitation`'s ticket, to become a rank of the communicator that `grow` makes.
  std::string ticket{};
};

/// A port at which new processes wait for a `grow`. It is open while any copy of this object lives,
/// and serves any number of grows.
class HALYARD_API Invitation {
 public:
  /// Listens at an address such as "10.0.0.7:7000", or by default at a free port of all interfaces.
  /// Throws if it cannot.
  explicit Invitation(std::string_view address = "*:0");

  /// One printable word with the address and a random secret. Whoever has it can join.
  [[nodiscard]] const std::string& ticket() const;

 private:
  friend detail::InvitationState;

  std::shared_ptr<const detail::InvitationState> state_;
};

struct GrowOptions {
  Timeout timeout{};
  /// Only rank 0's counts. Without one, the newcomers are replacements from `halyard-run
  /// --restart`.
  std::optional<Invitation> invitation{};
};

/// Whether `halyard-run --restart` has started this process in the place of one that failed. Its
/// `join` then waits for the survivors' `grow`.
[[nodiscard]] HALYARD_API bool is_replacement();

}  // namespace halyard
