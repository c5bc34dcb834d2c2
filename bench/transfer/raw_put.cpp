#include "transfer/raw_put.hpp"

#include <chrono>
#include <halyard/memory/device.hpp>
#include <stdexcept>
#include <thread>

#include "workload.hpp"

namespace bench {

UcxContext RawMode::make() const {
  UcxSettings settings;
  if (on_this_host) settings.emplace("NET_DEVICES", "lo");
  if (tcp) settings.emplace("TLS", halyard::Device::count() == 0 ? "tcp" : "tcp,cuda_copy");
  // Without it, this mode would fall to TCP.
  if (peer_errors && !tcp) settings.emplace("MM_ERROR_HANDLING", "y");
  return make_context(settings, UCP_FEATURE_RMA);
}

RawTarget::RawTarget(const RawMode& mode, halyard::MutableView memory)
    : context_{mode.make()}, worker_{make_worker(context_.get())} {
  ucp_mem_map_params_t parameters{};
  parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
  parameters.address = memory.data();
  parameters.length = memory.size();
  check(ucp_mem_map(context_.get(), &parameters, &registration_));
  void* packed = nullptr;
  std::size_t size = 0;
  check(ucp_rkey_pack(context_.get(), registration_, &packed, &size));
  const auto start = reinterpret_cast<std::uint64_t>(memory.data());
  key_.append(halyard::view_of(start).as_string())
      .append(halyard::ConstView{packed, size}.as_string());
  ucp_rkey_buffer_release(packed);
}

RawTarget::~RawTarget() { ucp_mem_unmap(context_.get(), registration_); }

RawWriter::RawWriter(const RawMode& mode, const std::string& address, const std::string& key)
    : context_{mode.make()},
      worker_{make_worker(context_.get())},
      endpoint_{make_endpoint(worker_.get(), address, mode.peer_errors)},
      start_{counter_of(key)} {
  check(ucp_ep_rkey_unpack(endpoint_, key.data() + sizeof start_, &key_));
}

RawWriter::~RawWriter() { ucp_rkey_destroy(key_); }

void RawWriter::write(std::span<const halyard::WriteBlock> blocks) {
  static constexpr ucp_request_param_t defaults{};
  for (const auto& [offset, data] : blocks) {
    void* request =
        ucp_put_nbx(endpoint_, data.data(), data.size(), start_ + offset, key_, &defaults);
    if (UCS_PTR_IS_ERR(request)) check(UCS_PTR_STATUS(request));
    if (request != nullptr) ucp_request_free(request);
  }
  void* flush = ucp_ep_flush_nbx(endpoint_, &defaults);
  if (!UCS_PTR_IS_PTR(flush)) return check(UCS_PTR_STATUS(flush));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes{1};
  for (unsigned idle = 1; ucp_request_check_status(flush) == UCS_INPROGRESS;) {
    if (ucp_worker_progress(worker_.get()) != 0 || ++idle % 1024 != 0) continue;
    std::this_thread::yield();  // The target may need this core.
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error{"raw UCX's target does not answer"};
  }
  check(ucp_request_check_status(flush));
  ucp_request_free(flush);
}

}  // namespace bench
