#include "core/metrics.hpp"

#include <algorithm>
#include <bit>
#include <boost/locale/utf.hpp>
#include <iomanip>

#include "core/text.hpp"

namespace halyard {
namespace {

/// Prometheus takes a name that ends in `_total` for a counter, and the others here are gauges.
template <class Of>
struct Field {
  std::uint64_t Of::* member;
  std::string_view name;
  std::string_view help;
};

constexpr auto kEndpointFields = std::to_array<Field<Counters>>({
    {&Counters::eager_sent, "eager_sent_total", "Eager messages, calls and replies sent."},
    {&Counters::rendezvous_sent, "rendezvous_sent_total", "The same by rendezvous."},
    {&Counters::bytes_sent, "sent_bytes_total", "Payload sent."},
    {&Counters::eager_received, "eager_received_total",
     "Eager messages, calls and replies received."},
    {&Counters::rendezvous_received, "rendezvous_received_total", "The same by rendezvous."},
    {&Counters::bytes_received, "received_bytes_total", "Payload received."},
    {&Counters::bytes_direct, "direct_bytes_total", "Device payload that UCX moved directly."},
    {&Counters::bytes_staged, "staged_bytes_total", "Device payload staged through the host."},
    {&Counters::bytes_mapped, "mapped_bytes_total", "Payload copied once, through a mapping."},
    {&Counters::credit_shortages, "credit_shortages_total", "Sends that found no credit."},
    {&Counters::stored_bytes, "stored_bytes", "Memory held for unconsumed messages."},
    {&Counters::calls_made, "calls_made_total", "Calls to peers that have ended."},
    {&Counters::calls_failed, "calls_failed_total", "Calls to peers that ended with an error."},
    {&Counters::calls_received, "calls_received_total", "Calls that have arrived."},
    {&Counters::calls_refused, "calls_refused_total", "Calls turned away before they could run."},
    {&Counters::calls_cancelled, "calls_cancelled_total", "Calls whose caller gave up or went."},
    {&Counters::failures_sent, "failures_sent_total", "Calls answered with an error."},
    {&Counters::pending_calls, "pending_calls", "Calls that have arrived and await an answer."},
});
static_assert(kEndpointFields.size() * sizeof(std::uint64_t) == sizeof(Counters));

constexpr auto kWorkerFields = std::to_array<Field<WorkerCounters>>({
    {&WorkerCounters::stored_bytes, "worker_stored_bytes", "Stored bytes, also of departed peers."},
    {&WorkerCounters::left_behind_bytes, "left_behind_bytes", "Stored bytes of departed peers."},
    {&WorkerCounters::dropped_messages, "dropped_messages_total",
     "Messages of departed clients that were dropped."},
    {&WorkerCounters::open_endpoints, "open_endpoints", "Connections that have not ended."},
    {&WorkerCounters::refused_clients, "refused_clients_total", "Clients whose handshake failed."},
});
static_assert(kWorkerFields.size() * sizeof(std::uint64_t) ==
              sizeof(WorkerCounters) - sizeof(Counters));

// The format has no escape for a control character or a byte that is not UTF-8, so those are
// spelled out. So is a backslash before an x, or two names could become one.
std::string label(std::string_view name, std::string_view value) {
  namespace utf = boost::locale::utf;
  std::ostringstream out = text_writer();
  out << name << "=\"" << std::hex << std::setfill('0');
  while (!value.empty()) {
    const auto* end = value.begin();
    const utf::code_point point = utf::utf_traits<char>::decode(end, value.end());
    const bool is_text = point != utf::illegal && point != utf::incomplete && point >= ' ' &&
                         point != 0x7f && !value.starts_with("\\x");
    const std::string_view character = value.substr(0, is_text ? end - value.begin() : 1);
    value.remove_prefix(character.size());
    if (point == '\n') {
      out << "\\n";
    } else if (is_text) {
      out << (point == '"' || point == '\\' ? "\\" : "") << character;
    } else {
      out << "\\\\x" << std::setw(2) << unsigned{static_cast<unsigned char>(character.front())};
    }
  }
  return std::move(out).str() + '"';
}

// With integers, because a program may trap inexact results.
std::string in_seconds(std::chrono::nanoseconds time) {
  constexpr std::int64_t billion = 1'000'000'000;
  std::string text =
      concat(time.count() / billion, '.', std::setfill('0'), std::setw(9), time.count() % billion);
  text.erase(text.find_last_not_of('0') + 1);
  return text.ends_with('.') ? text + '0' : text;
}

void write_head(std::ostream& out, std::string_view name, std::string_view help,
                std::string_view type) {
  out << "# HELP halyard_" << name << ' ' << help << '\n';
  out << "# TYPE halyard_" << name << ' ' << type << '\n';
}

template <class Of>
void write_head(std::ostream& out, const Field<Of>& field) {
  write_head(out, field.name, field.help, field.name.ends_with("_total") ? "counter" : "gauge");
}

template <class Value>
void write_sample(std::ostream& out, std::string_view name, const std::string& labels,
                  const Value& value) {
  out << "halyard_" << name << '{' << labels << "} " << value << '\n';
}

void write_histogram(std::ostream& out, const std::string& name, const std::string& labels,
                     const LatencyHistogram& histogram) {
  std::uint64_t count = 0;
  for (std::size_t bucket = 0; bucket < histogram.counts.size(); ++bucket) {
    const std::string bound = bucket < LatencyHistogram::bounded_buckets
                                  ? in_seconds(LatencyHistogram::bound(bucket))
                                  : "+Inf";
    count += histogram.counts.at(bucket);
    write_sample(out, name + "_bucket", labels + ',' + label("le", bound), count);
  }
  write_sample(out, name + "_sum", labels, in_seconds(histogram.sum));
  write_sample(out, name + "_count", labels, count);
}

void write_histograms(std::ostream& out, const std::map<std::string, Metrics>& by_worker,
                      LatencyById Metrics::* member, const std::string& name,
                      std::string_view help) {
  write_head(out, name, help, "histogram");
  for (const auto& [worker, metrics] : by_worker) {
    for (const auto& [id, histogram] : metrics.*member) {
      const std::string labels =
          label("worker", worker) + ',' + label("id", id ? concat(*id) : "other");
      write_histogram(out, name, labels, histogram);
    }
  }
}

}  // namespace

void add_counters(Counters& sum, const Counters& part) {
  for (const auto& field : kEndpointFields) sum.*field.member += part.*field.member;
}

void LatencyHistogram::add(std::chrono::nanoseconds time) {
  const std::int64_t microseconds = std::chrono::ceil<std::chrono::microseconds>(time).count();
  const auto beyond_first = static_cast<std::uint64_t>(std::max<std::int64_t>(microseconds, 1) - 1);
  ++counts.at(std::min<std::size_t>(std::bit_width(beyond_first), bounded_buckets));
  sum += std::max(time, std::chrono::nanoseconds{});
}

void add_latency(LatencyById& histograms, std::uint32_t id, std::chrono::nanoseconds time) {
  constexpr std::size_t most_ids = 256;
  const bool has_own = histograms.size() < most_ids || histograms.contains(id);
  histograms[has_own ? std::optional{id} : std::nullopt].add(time);
}

std::string prometheus_text(const std::map<std::string, Metrics>& by_worker) {
  std::ostringstream out = text_writer();
  for (const auto& field : kWorkerFields) {
    write_head(out, field);
    for (const auto& [worker, metrics] : by_worker)
      write_sample(out, field.name, label("worker", worker), metrics.counters.*field.member);
  }
  for (const auto& field : kEndpointFields) {
    write_head(out, field);
    for (const auto& [worker, metrics] : by_worker) {
      for (const auto& [identity, counters] : metrics.by_identity) {
        write_sample(out, field.name, label("worker", worker) + ',' + label("identity", identity),
                     counters.*field.member);
      }
    }
  }
  write_histograms(out, by_worker, &Metrics::calls_made, "call_made_seconds",
                   "From the start of a call to its first reply or its failure.");
  write_histograms(out, by_worker, &Metrics::calls_served, "call_served_seconds",
                   "From the arrival of a call to its last reply or its drop.");
  return std::move(out).str();
}

}  // namespace halyard
