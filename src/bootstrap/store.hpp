#pragma once

#include <memory>
#include <string>

#include "bootstrap/exchange.hpp"

namespace halyard::bootstrap {

/// A key-value store that all ranks reach, with one value for each rank and round. A rank makes a
/// few calls however large the job is. The job's key passes through it.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Starts a round: stores this rank's value, and waits until all ranks have stored theirs.
  virtual void publish(const std::string& own, Deadline deadline) = 0;
  /// A rank's value in the current round.
  virtual std::string fetch(int rank, Deadline deadline) = 0;

 protected:
  int size_ = 1;
  int rank_ = 0;
};

/// Up to this size, reading every rank's value is quicker than building a tree.
inline constexpr int kMostRanksWithoutTree = 16;

/// The store must outlive the result.
std::unique_ptr<Exchange> meet_through(Store& store, const Network& network, Deadline deadline);

}  // namespace halyard::bootstrap
