#pragma once

#include <functional>
#include <memory>

#include "messaging/engine.hpp"
#include "transfer/mapped_memory.hpp"

namespace halyard::transfer {

/// Gets the last writers out of a revoked mapped region, without blocking the worker. They have a
/// moment to finish, and after that the region's pages are detached from them.
class Eviction final : public messaging::Resource {
 public:
  using OnEnd = std::function<void(const error_code&)>;

  /// It may end at once. It ends early once `is_awaited` is false.
  static void start(messaging::Engine& engine, std::shared_ptr<MappedMemory> memory,
                    std::function<bool()> is_awaited, OnEnd on_end);

  Eviction(messaging::Engine& engine, std::shared_ptr<MappedMemory> memory,
           std::function<bool()> is_awaited, OnEnd on_end);

  void shut_down() override;

 private:
  void on_timer();
  void end(const error_code& error);

  messaging::Engine& engine_;
  std::shared_ptr<MappedMemory> memory_;
  std::function<bool()> is_awaited_;
  OnEnd on_end_;
  messaging::Clock::time_point start_ = messaging::Clock::now();
  messaging::CallbackTimer timer_;
};

}  // namespace halyard::transfer
