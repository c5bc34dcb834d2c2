// Needs an RDMA device, so only tests/rdma/run.sh runs it.

#include "transport/ucx/rma.hpp"

#include "support/catch.hpp"
#include "support/log_capture.hpp"
#include "transport/ucx/worker_pool.hpp"

namespace test {
namespace {

namespace ucx = halyard::ucx;

/// Plain UCX, which may only emulate a put.
struct Emulator {
  explicit Emulator(const std::string& target) {
    ucp_config_t* configuration = nullptr;
    REQUIRE(ucp_config_read(nullptr, nullptr, &configuration) == UCS_OK);
    REQUIRE(ucp_config_modify(configuration, "PROTOS", "put/am/*") == UCS_OK);
    ucp_params_t features{};
    features.field_mask = UCP_PARAM_FIELD_FEATURES;
    features.features = UCP_FEATURE_RMA | UCP_FEATURE_AM;
    REQUIRE(ucp_init(&features, configuration, &context) == UCS_OK);
    ucp_config_release(configuration);
    const ucp_worker_params_t defaults{};
    REQUIRE(ucp_worker_create(context, &defaults, &worker) == UCS_OK);
    ucp_ep_params_t to{};
    to.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    to.address = static_cast<const ucp_address_t*>(halyard::ConstView{target}.data());
    REQUIRE(ucp_ep_create(worker, &to, &endpoint) == UCS_OK);
  }
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;
  ~Emulator() {
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
  }

  ucp_context_h context = nullptr;
  ucp_worker_h worker = nullptr;
  ucp_ep_h endpoint = nullptr;
};

TEST_CASE("An owner's worker for put and get does not obey an emulated put", "[.rdma]") {
  LogCapture log;
  ucx::prepare({});
  ucx::Contexts contexts{{}};
  halyard::Loop loop{std::chrono::seconds{1}};
  const auto target = ucx::WorkerPool{loop, contexts}.for_rma(std::nullopt);
  std::array<std::uint64_t, 2> words{};
  const ucx::ExposedMemory first_word{contexts, halyard::view_of(words[0]), false};

  const Emulator emulator{target->address()};
  ucp_rkey_h key = nullptr;
  REQUIRE(ucp_ep_rkey_unpack(emulator.endpoint, first_word.key().data(), &key) == UCS_OK);
  const std::uint64_t one = 1;
  const ucp_request_param_t plain{};
  ucs_status_ptr_t put = ucp_put_nbx(emulator.endpoint, &one, sizeof one,
                                     reinterpret_cast<std::uintptr_t>(&words[1]), key, &plain);
  REQUIRE_FALSE(UCS_PTR_IS_ERR(put));
  while (words[1] == 0 && !contains(log.text(), "no handler")) {
    ucp_worker_progress(emulator.worker);
    target->poll();
  }
  CHECK(words[1] == 0);
  if (put != nullptr) ucp_request_free(put);
  ucp_rkey_destroy(key);
}

}  // namespace
}  // namespace test
