#include <numeric>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::LatencyHistogram;
using halyard::Message;

std::uint64_t count_of(const LatencyHistogram& histogram) {
  return std::accumulate(histogram.counts.begin(), histogram.counts.end(), std::uint64_t{});
}

TEST_CASE("A worker lists its endpoints and its sums outlast them") {
  const auto key = halyard::Key::from_text("a key that is long enough for a test");
  Side client{{}};
  Side server{{}};
  const halyard::ProgressThread progress{server.worker};
  halyard::Listener listener =
      server.worker.listen("127.0.0.1:0", {.keys = {{"ads", key}, {"own", {}}}});
  std::vector peers{client.worker.connect(listener.address(), {.key = key}),
                    client.worker.connect(listener.address())};
  std::vector accepted{listener.accept(), listener.accept()};
  Outcome calls;
  for (halyard::Endpoint& peer : peers) peer.async_call(7, "abc"sv, calls.handler());
  accepted[0].receive(7).reply({});
  accepted[1].receive(7).fail(halyard::CallStatus::internal);
  client.run();

  const std::vector<halyard::Endpoint> listed = client.worker.endpoints();
  CHECK((listed.size() == 2 && listed[0].id() == peers[0].id() && listed[1].id() == peers[1].id()));
  peers[0].close();
  accepted.erase(accepted.begin());
  CHECK((client.worker.endpoints().size() == 1 && server.worker.endpoints().size() == 1));

  const halyard::Metrics served = server.worker.metrics();
  CHECK((served.counters.open_endpoints == 1 && served.counters.total.bytes_received == 6));
  CHECK((served.counters.total.calls_received == 2 && served.counters.total.pending_calls == 0));
  CHECK(served.by_identity.at("ads").failures_sent == 0);
  CHECK(served.by_identity.at("own").failures_sent == 1);
  CHECK((count_of(served.calls_served.at(7)) == 2 && served.calls_made.empty()));
  const halyard::Metrics made = client.worker.metrics();
  CHECK((made.counters.total.calls_made == 2 && made.counters.total.calls_failed == 1));
  CHECK(count_of(made.calls_made.at(7)) == 2);
}

TEST_CASE("A peer's ids cannot make histograms without end") {
  Loopback loop;
  Outcome calls;
  loop.worker.set_default_handler([](const Message& /*call*/) {});
  for (halyard::MessageId id = 0; id < 300; ++id) loop.peer.async_call(id, {}, calls.handler());
  REQUIRE(loop.run_until([&] { return calls.calls == 300; }));
  const halyard::LatencyById served = loop.worker.metrics().calls_served;
  CHECK((served.size() == 257 && count_of(served.at(std::nullopt)) == 44));
}

TEST_CASE("Prometheus text has each time in its bucket and all above") {
  halyard::Metrics metrics;
  metrics.counters.open_endpoints = 1234567;
  metrics.by_identity[""].bytes_sent = 5;
  for (const auto time : {0ns, 1000ns, 1001ns, 2000ns, 4'000'000ns})
    metrics.calls_served[7].add(time);
  metrics.calls_served[7].add(1h);
  metrics.calls_made[std::nullopt].add(1s);
  const std::string text = halyard::prometheus_text({{"a", metrics}, {"b", {}}});
  for (const char* line : {
           "# TYPE halyard_open_endpoints gauge",
           R"(halyard_open_endpoints{worker="a"} 1234567)",
           R"(halyard_open_endpoints{worker="b"} 0)",
           "# TYPE halyard_sent_bytes_total counter",
           R"(halyard_sent_bytes_total{worker="a",identity=""} 5)",
           "# TYPE halyard_call_served_seconds histogram",
           R"(halyard_call_served_seconds_bucket{worker="a",id="7",le="0.000001"} 2)",
           R"(halyard_call_served_seconds_bucket{worker="a",id="7",le="0.000002"} 4)",
           R"(halyard_call_served_seconds_bucket{worker="a",id="7",le="0.002048"} 4)",
           R"(halyard_call_served_seconds_bucket{worker="a",id="7",le="67.108864"} 5)",
           R"(halyard_call_served_seconds_bucket{worker="a",id="7",le="+Inf"} 6)",
           R"(halyard_call_served_seconds_sum{worker="a",id="7"} 3600.004004001)",
           R"(halyard_call_served_seconds_count{worker="a",id="7"} 6)",
           R"(halyard_call_made_seconds_sum{worker="a",id="other"} 1.0)",
       }) {
    CAPTURE(line);
    CHECK(contains(text, '\n' + std::string{line} + '\n'));
  }
}

TEST_CASE("Names stay text in Prometheus's format and stay apart") {
  for (const auto& [name, written] :
       std::map<std::string, std::string>{{"a\"} 1\nevil{b=\"", R"(a\"} 1\nevil{b=\")"},
                                          {"back\\", R"(back\\)"},
                                          {"é日本", "é日本"},
                                          {"\r\0\x7f"s, R"(\\x0d\\x00\\x7f)"},
                                          {"\xff\xc3", R"(\\xff\\xc3)"},
                                          {R"(\xff)", R"(\\x5cxff)"}}) {
    halyard::Metrics metrics;
    metrics.by_identity[name];
    CAPTURE(written);
    const std::string text = halyard::prometheus_text({{name, metrics}});
    CHECK(contains(text, "\nhalyard_pending_calls{worker=\"" + written + "\",identity="));
    CHECK(contains(text, ",identity=\"" + written + "\"} 0\n"));
  }
}

}  // namespace
}  // namespace test
