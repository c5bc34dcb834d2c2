#pragma once

#include <ucp/api/ucp.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "progress/resources.hpp"
#include "transport/ucx/worker.hpp"

// Remote memory access: puts and gets that the target's card serves, and checks, by itself.
namespace halyard::ucx {

/// Memory that the holders of its key can access. Destroying it revokes the key at once.
class ExposedMemory {
 public:
  /// Throws `transport_failure`.
  ExposedMemory(Contexts& contexts, ConstView memory, bool is_read_only);

  [[nodiscard]] const std::string& key() const { return key_; }

 private:
  std::shared_ptr<const Context> context_;
  Registration registration_;
  std::string key_;
};

class RmaAccess;

/// A UCX endpoint that carries nothing but puts and gets. The target has one too, only so that it
/// can close it. After any failure it is closed.
class RmaEndpoint final : public Resource, private DeferredTask {
 public:
  /// The result belongs to `resources` until it is closed. Throws `transport_failure`.
  static std::shared_ptr<RmaEndpoint> open(Resources& resources, std::shared_ptr<Worker> worker,
                                           const std::string& peer_address);
  RmaEndpoint(Resources& resources, std::shared_ptr<Worker> worker,
              const std::string& peer_address);

  [[nodiscard]] bool is_open() const { return handle_ != nullptr && !has_failed_; }
  /// Fails the accesses that are under way, which end soon.
  void close();

  void shut_down() override { close(); }
  void destroy() override;

 private:
  friend RmaAccess;

  void run_deferred() override;
  void fail();

  Resources& resources_;
  /// Null once the endpoint is closed and all its accesses have ended.
  std::shared_ptr<Worker> worker_;
  ucp_ep_h handle_ = nullptr;
  bool has_failed_ = false;
  List<RmaAccess, RmaAccess> accesses_;
};

/// Puts or gets that are all in flight at once. It must have ended before it is destroyed.
class RmaAccess final : public ListHook<RmaAccess> {
 public:
  struct Block {
    MutableView local;
    std::uint64_t address = 0;
  };

  /// `watcher` is deferred at the end. With no blocks, that is when the endpoint has connected.
  RmaAccess(RmaEndpoint& endpoint, DeferredTask& watcher, const std::string& key = {},
            std::span<const Block> blocks = {}, bool writes = false);
  RmaAccess(const RmaAccess&) = delete;
  RmaAccess& operator=(const RmaAccess&) = delete;
  ~RmaAccess() = default;

  [[nodiscard]] bool has_ended() const { return requests_ == 0; }
  /// After the end: whether all has landed. If not, any part may have.
  [[nodiscard]] bool has_succeeded() const { return !has_failed_; }
  /// Makes it end soon, by closing its endpoint.
  void cut_short();

 private:
  friend RmaEndpoint;

  bool prepare(const std::string& key, std::span<const Block> blocks);
  void start(const Block& block, const Registration& registration, bool writes);
  ucp_request_param_t new_request();
  void note_started(ucs_status_ptr_t result);
  void on_request_ended(ucs_status_t status);
  void end();

  RmaEndpoint& endpoint_;
  DeferredTask& watcher_;
  ucp_rkey_h key_ = nullptr;
  std::vector<Registration> registrations_;
  std::size_t requests_ = 1;  // One stands for the constructor.
  bool has_failed_ = false;
};

}  // namespace halyard::ucx
