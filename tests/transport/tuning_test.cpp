// Decisions about hardware that the tests have no access to.

#include "transport/ucx/tuning.hpp"

#include "protocol/frame.hpp"
#include "support/catch.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

namespace ucx = halyard::ucx;
using namespace std::chrono_literals;

TEST_CASE("A worker does not rely on a wake-up from EFA") {
  CHECK_FALSE(ucx::raises_events({"ud_verbs/rdmap0s6:1", "srd/rdmap0s6:1"}));
  CHECK(ucx::raises_events({"rc_mlx5/mlx5_0:1", "dc_mlx5/mlx5_0:1", "ud_verbs/mlx5_0:1"}));
}

TEST_CASE("A full copied chunk fits one segment of mlx5 with its head") {
  constexpr std::size_t segment = 8246;
  const std::size_t chunk = ucx::sizes_for(halyard::Transport::rdma, {}).copied_chunk;
  CHECK(chunk + halyard::protocol::kChunkHeadSize <= segment);
  CHECK(chunk > segment - 256);
}

TEST_CASE("RDMA is polled as often as shared memory and TCP less often") {
  CHECK_FALSE(ucx::Path{}.is_slow_to_poll());
  CHECK_FALSE(ucx::Path{.only_rdma = true}.is_slow_to_poll());
  CHECK_FALSE(ucx::rma_path(ucx::Path::Use::initiator).is_slow_to_poll());
  CHECK(ucx::Path{.interface = "eth0"}.is_slow_to_poll());
}

TEST_CASE("Zero-copy chunks are confirmed unless closing stops the peer's reads") {
  CHECK(ucx::closing_stops_reads({"rc_mlx5/mlx5_0:1", "rc_mlx5/mlx5_1:1", "ud_mlx5/mlx5_0:1"}));
  CHECK_FALSE(ucx::closing_stops_reads({"rc_mlx5/mlx5_0:1", "dc_mlx5/mlx5_1:1"}));
  CHECK_FALSE(ucx::closing_stops_reads({"srd/rdmap0s6:1"}));
  CHECK_FALSE(ucx::closing_stops_reads({"sysv/memory"}));
}

TEST_CASE("No setting of the user's gives a region a lasting key or an emulated put") {
  const ScopedVariable cache{"UCX_RCACHE_ENABLE", "y"};
  const ScopedVariable emulation{"UCX_PROTO_EMULATION_ENABLE", "y"};
  const auto applied = ucx::settings_for(ucx::rma_path(ucx::Path::Use::target), {}, false);
  CHECK((applied.at("RCACHE_ENABLE") == "n" && applied.at("PROTO_EMULATION_ENABLE") == "n"));
  CHECK(!ucx::rma_obstacle("srd/rdmap0s6:1, ud_verbs/rdmap0s6:1").empty());
}

TEST_CASE("UCX learns the size of a job on RDMA unless the user has given one") {
  const ucx::Path path{.only_rdma = true, .job = {.ranks = 10'000, .ranks_on_host = 8}};
  halyard::Settings settings;
  CHECK(ucx::settings_for(path, settings, false).at("NUM_EPS") == "10000");
  CHECK(ucx::settings_for(path, settings, false).at("NUM_PPN") == "8");
  CHECK_FALSE(ucx::settings_for({.only_rdma = true}, settings, false).contains("NUM_EPS"));
  settings.ucx["NUM_EPS"] = "16";
  CHECK(ucx::settings_for(path, settings, false).at("NUM_EPS") == "16");
}

TEST_CASE("An RDMA card's retries last for peer_timeout and come at least a second apart") {
  const auto one_try = [](std::chrono::seconds peer_timeout) {
    halyard::Settings settings;
    settings.peer_timeout = peer_timeout;
    return ucx::settings_for({.only_rdma = true}, settings, false).at("RC_TIMEOUT");
  };
  CHECK(one_try(2s) == "1073741us");
  CHECK(one_try(9s) == "2147483us");
  CHECK(one_try(30s) == "4294967us");
  CHECK(one_try(31s) == "8589934us");
  CHECK(one_try(24h) == "8796093022us");
}

TEST_CASE("A user's timeout for one kind of RDMA card is not overridden") {
  const ScopedVariable users{"UCX_RC_MLX5_TIMEOUT", "10ms"};
  CHECK_FALSE(ucx::settings_for({.only_rdma = true}, {}, false).contains("RC_TIMEOUT"));
}

}  // namespace
}  // namespace test
