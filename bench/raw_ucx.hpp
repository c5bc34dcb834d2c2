#pragma once

#include <ucp/api/ucp.h>

#include <map>
#include <memory>
#include <string>

// What the baselines on raw UCX share. All throw what UCX reports.
namespace bench {

using UcxSettings = std::map<std::string, std::string>;
using UcxContext = std::unique_ptr<ucp_context, void (*)(ucp_context_h)>;
using UcxWorker = std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)>;

void check(ucs_status_t status);

UcxContext make_context(const UcxSettings& settings, std::uint64_t features);
UcxWorker make_worker(ucp_context_h context);
std::string address_of(ucp_worker_h worker);
/// It goes with its worker.
ucp_ep_h make_endpoint(ucp_worker_h worker, const std::string& address, bool peer_errors);

}  // namespace bench
