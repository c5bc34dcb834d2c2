// A prefill process hands a request's KV cache to a decode process, page by page and layer by
// layer, straight into the pages that the decoder chose. The decoder receives only the news that it
// is there.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include "child_process.hpp"
#include "memory_option.hpp"

namespace {

using namespace std::chrono_literals;

constexpr halyard::MessageId kReserve = 1;
constexpr halyard::MessageId kReady = 2;

constexpr std::size_t kLayers = 8;
constexpr std::size_t kPagesPerLayer = 64;
constexpr std::size_t kPageSize = std::size_t{32} << 10U;

using Pages = std::vector<std::uint32_t>;

std::size_t offset_of(std::size_t layer, std::size_t page) {
  return ((layer * kPagesPerLayer) + page) * kPageSize;
}

/// Stands for the keys and values of one page of the prompt.
std::vector<char> contents(std::size_t layer, std::size_t index) {
  std::vector<char> page(kPageSize);
  std::ranges::fill(page, static_cast<char>(1 + (((layer * 31) + index) % 127)));
  return page;
}

void prefill(halyard::Worker& worker, const std::string& decoder, halyard::MemoryKind kind) {
  constexpr std::uint32_t needed = 24;
  halyard::RemoteRegion cache = halyard::open_region(worker.connect(decoder), "kv-cache");
  std::cout << "Writing to " << cache.describe() << '\n' << std::flush;
  Pages pages(needed);
  cache.endpoint().call(kReserve, halyard::view_of(needed)).fetch(pages);

  halyard::Buffer computed{kind, needed * kPageSize};
  for (std::size_t layer = 0; layer < kLayers; ++layer) {
    std::vector<halyard::WriteBlock> blocks;
    for (std::size_t i = 0; i < needed; ++i) {
      const halyard::MutableView page = computed.subview(i * kPageSize, kPageSize);
      halyard::copy(page, contents(layer, i));
      blocks.push_back({offset_of(layer, pages[i]), page});
    }
    halyard::TransferOptions options{.timeout = 60s};
    if (layer + 1 == kLayers) options.notify = halyard::TransferNotification{.id = kReady};
    cache.write_batch(blocks, options);
  }
  cache.endpoint().close();
}

bool decode(halyard::Worker& worker, const std::string& memory) {
  halyard::Region cache = halyard::Region::allocate(worker, offset_of(kLayers, 0),
                                                    {.kind = memory_kinds_by_name().at(memory)});
  cache.publish("kv-cache");
  const halyard::Listener listener = worker.listen("127.0.0.1:0", {.keeps_clients = true});
  const halyard::ProgressThread while_decoding{worker};
  ChildProcess prefiller{{"--prefill-for", listener.address(), "--memory", memory}};

  // After some time in service, the free pages are anywhere.
  Pages pages(kPagesPerLayer);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, std::random_device{});
  halyard::Message request = worker.receive(kReserve, {.timeout = 60s});
  std::uint32_t needed = 0;
  request.fetch(halyard::view_of(needed));
  pages.resize(std::min<std::size_t>(needed, pages.size()));
  request.reply(pages);

  worker.receive_data(kReady, {}, {.timeout = 60s});
  std::size_t right = 0;
  std::vector<char> page(kPageSize);
  for (std::size_t layer = 0; layer < kLayers; ++layer) {
    for (std::size_t i = 0; i < pages.size(); ++i) {
      halyard::copy(page, cache.view().subview(offset_of(layer, pages[i]), kPageSize));
      right += page == contents(layer, i) ? 1 : 0;
    }
  }
  std::cout << right << " of " << kLayers * pages.size() << " pages are right\n";
  return prefiller.succeeded() && right == kLayers * pages.size();
}

int hand_off(int argc, char** argv) {
  CLI::App app{"Hands a paged KV cache from a prefill process to a decode process."};
  std::string memory = "shared";
  std::string decoder;
  app.add_option("--memory", memory, "The kind of both caches")
      ->capture_default_str()
      ->check(CLI::IsMember(memory_kinds_by_name()));
  app.add_option("--prefill-for", decoder)->group("");
  CLI11_PARSE(app, argc, argv);

  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  if (decoder.empty()) return decode(worker, memory) ? 0 : 1;
  prefill(worker, decoder, memory_kinds_by_name().at(memory));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return hand_off(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "kv_handoff: " << error.what() << '\n';
  return 1;
}
