// One-sided writes: Halyard beside a plain copy where it maps the region, and beside raw UCX's put.

#include <barrier>
#include <boost/asio/io_context.hpp>
#include <deque>
#include <future>
#include <halyard/halyard.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "peer.hpp"
#include "report.hpp"
#include "transfer/layout.hpp"
#include "transfer/raw_put.hpp"

namespace bench {
namespace {

struct Side {
  Side(const halyard::Runtime& runtime, const std::string& address)
      : worker{runtime, io.get_executor()}, target{worker.connect(address)} {}

  boost::asio::io_context io;
  halyard::Worker worker;
  halyard::Endpoint target;
};

/// What one thread writes, and its ways to the target.
struct Lane {
  std::vector<halyard::WriteBlock> blocks;
  halyard::RemoteRegion region;
  std::vector<std::unique_ptr<RawWriter>> raw;
};

/// The contenders of one row: Halyard, the baseline, and raw UCX in its default mode.
class Contest {
 public:
  Contest(const Plan& plan, const std::deque<Side>& sides, Checker& checker,
          halyard::MemoryKind kind, const Layout& layout)
      : orders_{sides.front().target},
        checker_{checker},
        layout_{layout},
        source_{needs_device(kind) ? kind : halyard::MemoryKind::host, layout.size()} {
    halyard::copy(source_, checker.pattern(layout.size()));
    const std::vector<std::string> ways = order(Order::What::prepare, static_cast<unsigned>(kind));
    for (const Side& side : sides) {
      Lane& lane = lanes_.emplace_back();
      lane.blocks = layout.blocks_of(lanes_.size() - 1, source_);
      lane.region = halyard::open_region(side.target, kRegionName, {.path = plan.path});
      for (const std::size_t mode : {0U, 1U}) {
        lane.raw.push_back(std::make_unique<RawWriter>(
            RawMode{.peer_errors = mode == 0,
                    .tcp = is_over_tcp(),
                    .on_this_host = is_loopback(orders_.peer_address())},
            ways.at(2 * mode), ways.at((2 * mode) + 1)));
      }
    }
    if (is_mapped()) copy_target_ = {halyard::MemoryKind::shared, layout.size()};
  }

  [[nodiscard]] const halyard::RemoteRegion& region() const { return lanes_.front().region; }
  [[nodiscard]] bool is_mapped() const { return region().path() == halyard::TransferPath::mapped; }
  [[nodiscard]] bool is_over_tcp() const { return orders_.transport() == halyard::Transport::tcp; }

  double run(std::size_t contender, std::size_t steps) {
    if (contender == 1 && is_mapped()) return run_copies(steps);
    const auto mode = static_cast<unsigned>(contender - 1);
    order(contender == 0 ? Order::What::spoil : Order::What::spoil_and_poll, mode);
    const double time = on_all_threads(steps, [&](Lane& lane) {
      if (contender != 0) return lane.raw.at(mode)->write(lane.blocks);
      if (lane.blocks.size() != 1) return lane.region.write_batch(lane.blocks);
      lane.region.write(lane.blocks.front().offset, lane.blocks.front().data);
    });
    require(!order(Order::What::check, 0).at(0).empty());
    return time;
  }

 private:
  void require(bool is_right) const {
    if (!is_right)
      throw std::runtime_error{"wrong bytes after writes of " + std::to_string(layout_.block)};
  }

  double run_copies(std::size_t steps) {
    checker_.spoil(copy_target_);
    const double time = on_all_threads(steps, [&](const Lane& lane) {
      for (const auto& [offset, data] : lane.blocks)
        std::memcpy(copy_target_.subview(offset).data(), data.data(), data.size());
    });
    require(checker_.is_right(copy_target_));
    return time;
  }

  /// Microseconds: for single writes the threads' mean, and for batches until the last has ended.
  template <class Step>
  double on_all_threads(std::size_t steps, Step step) {
    using Clock = std::chrono::steady_clock;
    std::barrier all{static_cast<std::ptrdiff_t>(lanes_.size())};
    std::vector<std::future<std::pair<Clock::time_point, Clock::time_point>>> spans;
    spans.reserve(lanes_.size());
    for (Lane& lane : lanes_) {
      spans.push_back(std::async(std::launch::async, [&, index = spans.size()] {
        try_bind_to_cpu(index);
        all.arrive_and_wait();
        if (needs_device(source_.kind())) halyard::Device{}.make_current();
        const auto start = Clock::now();
        for (std::size_t i = 0; i < steps; ++i) step(lane);
        return std::pair{start, Clock::now()};
      }));
    }
    std::chrono::duration<double, std::micro> mean{};
    auto first = Clock::time_point::max();
    auto last = Clock::time_point::min();
    for (auto& span : spans) {
      const auto [start, end] = span.get();
      mean += (end - start) / lanes_.size();
      first = std::min(first, start);
      last = std::max(last, end);
    }
    return (layout_.blocks == 1 ? mean : last - first).count();
  }

  std::vector<std::string> order(Order::What what, unsigned argument) {
    const Order given{what, argument, layout_};
    halyard::Message reply = orders_.call(Order::kId, {}, {.header = halyard::view_of(given)});
    std::vector<std::string> pieces;
    for (const std::size_t size : reply.piece_sizes()) pieces.emplace_back(size, ' ');
    reply.fetch(pieces);
    return pieces;
  }

  halyard::Endpoint orders_;
  Checker& checker_;
  Layout layout_;
  halyard::Buffer source_;
  halyard::Buffer copy_target_;
  std::vector<Lane> lanes_;
};

nlohmann::ordered_json measure(const Plan& plan, Contest& contest, const Layout& layout,
                               bool starts_table) {
  const Row row{layout.blocks == 1 ? "write" : "write_batch", layout.block,
                take_turns(3, plan.turns, [&](std::size_t who, std::size_t steps) {
                  return contest.run(who, steps);
                })};
  const Row::Rival by_default = row.third.value_or(Row::Rival{});
  const std::string baseline = contest.is_mapped() ? "memcpy" : "put";
  const double bytes_per_unit =
      plan.unit == "GiB/s" ? 1U << 30U : 1e9 / (plan.unit == "Gb/s" ? 8 : 1);
  const double rate = static_cast<double>(layout.block * layout.blocks * layout.threads) / row.us *
                      1e6 / bytes_per_unit;
  if (starts_table) {
    std::cout << '\n'
              << row.test << ", " << to_string(contest.region().kind()) << ", "
              << to_string(contest.region().path()) << '\n';
    print_cells({"bytes", "us", plan.unit, baseline + " us", "ratio", "default us", "ratio"},
                std::cout);
  }
  print_cells(
      {std::to_string(row.bytes), fixed(row.us, 3), fixed(rate, 2), fixed(row.baseline.us, 3),
       fixed(row.baseline.ratio, 2), fixed(by_default.us, 3), fixed(by_default.ratio, 2)},
      std::cout);
  return {{"test", row.test},
          {"bytes", row.bytes},
          {"blocks", layout.blocks},
          {"threads", layout.threads},
          {"memory", to_string(contest.region().kind())},
          {"path", to_string(contest.region().path())},
          {"transport", contest.is_over_tcp() ? "tcp" : "shared_memory"},
          {"us", row.us},
          {"rate", rate},
          {"unit", plan.unit},
          {"baseline", baseline},
          {"baseline_us", row.baseline.us},
          {"ratio", row.baseline.ratio},
          {"default_us", by_default.us},
          {"default_ratio", by_default.ratio}};
}

}  // namespace

void time_transfers(const Plan& plan, const std::string& address) {
  const halyard::Runtime runtime{transfer_settings(plan)};
  std::deque<Side> sides;
  while (sides.size() < plan.threads) sides.emplace_back(runtime, address);
  std::cout << plan.threads << (plan.threads == 1 ? " thread writes to " : " threads write to ")
            << sides.front().target.describe()
            << ".\nus is the time of one operation, of one block or of " << Layout::kBatch
            << ", and the rate is that of all threads.\n"
            << "put is raw UCX's with a flush in peer-error mode, and default in its default mode. "
               "Above 1, Halyard is faster.\n";
  std::vector<std::size_t> sizes = plan.sizes;
  if (sizes.empty()) sizes = {32 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20};
  Checker checker;
  auto rows = nlohmann::ordered_json::array();
  for (const Kinds& kinds : plan.memory) {
    if (kinds.need_device()) halyard::Device{}.make_current();
    try {
      for (const std::size_t blocks : {std::size_t{1}, Layout::kBatch}) {
        for (const std::size_t& size : sizes) {
          const Layout layout{size, blocks, plan.threads};
          Contest contest{plan, sides, checker, kinds.leader, layout};
          rows.push_back(measure(plan, contest, layout, &size == sizes.data()));
        }
      }
    } catch (const halyard::system_error& error) {
      if (error.code() != halyard::Error::path_unavailable || plan.memory.size() == 1) throw;
      std::cout << '\n'
                << kinds.name() << " memory is left out, because " << error.code().message()
                << ".\n";
    }
  }
  const Order quit{.what = Order::What::quit};
  sides.front().target.call(Order::kId, {}, {.header = halyard::view_of(quit)});
  if (rows.empty()) throw std::runtime_error{"no kind of memory can take that path"};
  write_json(plan, rows.dump(2));
}

}  // namespace bench
