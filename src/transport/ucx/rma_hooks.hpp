#pragma once

#include <cstddef>

// Two things that safe put and get need, and that UCX's interface lacks.
namespace halyard::ucx {

/// Keeps a UCX worker from answering emulated puts and gets, which would let any node of the fabric
/// write to any address of this process.
class NoEmulation {
 public:
  /// Surrounds the making of the worker. Throws `transport_failure`.
  class Scope {
   public:
    explicit Scope(const NoEmulation& of_worker);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  NoEmulation() = default;
  NoEmulation(const NoEmulation&) = delete;
  NoEmulation& operator=(const NoEmulation&) = delete;
  ~NoEmulation() { forget(); }

  /// Call it before the worker is destroyed.
  void forget() const;
};

/// While one lives, what this thread registers with a card can be read, but not written. UCX itself
/// always asks for both.
class ReadOnlyRegistrations {
 public:
  ReadOnlyRegistrations();
  ReadOnlyRegistrations(const ReadOnlyRegistrations&) = delete;
  ReadOnlyRegistrations& operator=(const ReadOnlyRegistrations&) = delete;
  ~ReadOnlyRegistrations();

  /// How many were made so. UCX has ways to register that do not pass here.
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  std::size_t count_ = 0;
};

}  // namespace halyard::ucx
