#include "raw_ucx.hpp"

#include <halyard/memory/view.hpp>
#include <stdexcept>

namespace bench {

void check(ucs_status_t status) {
  if (status != UCS_OK) throw std::runtime_error{std::string{"UCX: "} + ucs_status_string(status)};
}

UcxContext make_context(const UcxSettings& settings, std::uint64_t features) {
  ucp_config_t* configuration = nullptr;
  check(ucp_config_read(nullptr, nullptr, &configuration));
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner{configuration,
                                                                     ucp_config_release};
  for (const auto& [name, value] : settings) {
    check(ucp_config_modify(configuration, name.c_str(), value.c_str()));
  }
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = features;
  ucp_context_h context = nullptr;
  check(ucp_init(&parameters, configuration, &context));
  return {context, ucp_cleanup};
}

UcxWorker make_worker(ucp_context_h context) {
  ucp_worker_params_t parameters{};
  parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check(ucp_worker_create(context, &parameters, &worker));
  return {worker, ucp_worker_destroy};
}

std::string address_of(ucp_worker_h worker) {
  ucp_address_t* address = nullptr;
  std::size_t size = 0;
  check(ucp_worker_get_address(worker, &address, &size));
  std::string bytes{halyard::ConstView{address, size}.as_string()};
  ucp_worker_release_address(worker, address);
  return bytes;
}

ucp_ep_h make_endpoint(ucp_worker_h worker, const std::string& address, bool peer_errors) {
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
  parameters.address = static_cast<const ucp_address_t*>(halyard::ConstView{address}.data());
  parameters.err_mode = peer_errors ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE;
  ucp_ep_h endpoint = nullptr;
  check(ucp_ep_create(worker, &parameters, &endpoint));
  return endpoint;
}

}  // namespace bench
