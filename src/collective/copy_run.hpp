#pragma once

#include <cstddef>
#include <span>

#include "collective/executor.hpp"
#include "progress/loop.hpp"

namespace halyard::collective {

/// Runs a stage that only rearranges this rank's data.
class CopyRun final : public Executor {
 public:
  /// The run defers `driver` to the loop when it pauses.
  CopyRun(Loop& loop, DeferredTask& driver) : loop_{loop}, driver_{driver} {}

  void start(const Stage& stage, const CollectiveHeader& header) override;
  Advance advance(std::size_t& bytes) override;
  [[nodiscard]] int awaited() const override { return kNobody; }
  [[nodiscard]] Mismatch mismatch() const override { return {}; }
  bool finish() override { return false; }

 private:
  Loop& loop_;
  DeferredTask& driver_;
  DeviceBuffers* device_ = nullptr;
  std::span<const Copy> left_;
  /// Of the first copy that is left.
  std::size_t blocks_done_ = 0;
};

}  // namespace halyard::collective
