#pragma once

#include <halyard/transfer/types.hpp>
#include <span>
#include <string>

#include "raw_ucx.hpp"

// The baseline: `ucp_put_nbx`, and a flush to know that it has landed.
namespace bench {

struct RawMode {
  bool peer_errors = false;
  bool tcp = false;
  bool on_this_host = false;

  [[nodiscard]] UcxContext make() const;
};

class RawTarget {
 public:
  RawTarget(const RawMode& mode, halyard::MutableView memory);
  RawTarget(const RawTarget&) = delete;
  RawTarget& operator=(const RawTarget&) = delete;
  ~RawTarget();

  [[nodiscard]] std::string address() const { return address_of(worker_.get()); }
  /// The memory's address, and UCX's key to it.
  [[nodiscard]] const std::string& key() const { return key_; }

  /// Where UCX emulates a put, it needs this.
  unsigned poll() { return ucp_worker_progress(worker_.get()); }

 private:
  UcxContext context_;
  UcxWorker worker_;
  ucp_mem_h registration_ = nullptr;
  std::string key_;
};

/// One thread's way to a target.
class RawWriter {
 public:
  RawWriter(const RawMode& mode, const std::string& address, const std::string& key);
  RawWriter(const RawWriter&) = delete;
  RawWriter& operator=(const RawWriter&) = delete;
  ~RawWriter();

  /// Throws if the target does not answer.
  void write(std::span<const halyard::WriteBlock> blocks);

 private:
  UcxContext context_;
  UcxWorker worker_;
  ucp_ep_h endpoint_;
  std::uint64_t start_;
  ucp_rkey_h key_ = nullptr;
};

}  // namespace bench
