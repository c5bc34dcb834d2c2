// A prefill process hands a request's KV cache to a decode process, layer by layer, straight into
// the pages that the decoder has granted it. The decoder receives only the news that it is there.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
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

/// Stands for the keys and values of one page of the request.
std::vector<char> contents(std::size_t index) {
  std::vector<char> page(kPageSize);
  std::ranges::fill(page, static_cast<char>(1 + (index % 127)));
  return page;
}

void prefill(halyard::Worker& worker, const std::string& address, halyard::MemoryKind kind) {
  constexpr std::uint32_t needed = 24;
  halyard::Endpoint decoder = worker.connect(address);
  halyard::RegionHandle grant;
  decoder.call(kReserve, halyard::view_of(needed)).fetch(halyard::view_of(grant));
  // Wherever the pages lie, here they follow each other.
  halyard::RemoteRegion cache = halyard::open_region(decoder, grant);
  std::cout << "Writing to " << cache.describe() << '\n' << std::flush;

  halyard::Buffer computed{kind, cache.size()};
  for (std::size_t first = 0; first < kLayers * needed; first += needed) {
    for (std::size_t i = first; i < first + needed; ++i)
      halyard::copy(computed.subview(i * kPageSize, kPageSize), contents(i));
    const halyard::ConstView layer = computed.subview(first * kPageSize, needed * kPageSize);
    cache.async_write(first * kPageSize, layer, boost::asio::detached);
  }
  cache.flush({.notify = {{.id = kReady}}, .timeout = 60s});  // It reports a write that failed.
  decoder.close();
}

/// After some time in service, the free pages are anywhere.
std::vector<halyard::Extent> choose_pages(std::size_t count) {
  std::vector<halyard::Extent> pages(kLayers * kPagesPerLayer);
  for (std::size_t i = 0; i < pages.size(); ++i) pages[i] = {i * kPageSize, kPageSize};
  std::ranges::shuffle(pages, std::random_device{});
  pages.resize(std::min(count, pages.size()));
  return pages;
}

bool decode(halyard::Worker& worker, const std::string& memory) {
  halyard::Region cache = halyard::Region::allocate(worker, kLayers * kPagesPerLayer * kPageSize,
                                                    {.kind = memory_kinds_by_name().at(memory)});
  const halyard::Listener listener = worker.listen("127.0.0.1:0", {.keeps_clients = true});
  const halyard::ProgressThread while_decoding{worker};
  ChildProcess prefiller{{"--prefill-for", listener.address(), "--memory", memory}};

  halyard::Message request = worker.receive(kReserve, {.timeout = 60s});
  std::uint32_t needed = 0;
  request.fetch(halyard::view_of(needed));
  const std::vector<halyard::Extent> pages = choose_pages(kLayers * needed);
  halyard::Grant grant = cache.grant(request.endpoint(), pages);
  const halyard::RegionHandle handle = grant.handle();
  request.reply(halyard::view_of(handle));

  halyard::error_code late;
  worker.receive_data(kReady, {}, {.timeout = 60s}, late);
  grant.revoke();  // Even if the request has timed out, its pages are now safe to reuse.
  if (late) throw halyard::system_error{late};

  std::size_t right = 0;
  std::vector<char> page(kPageSize);
  for (std::size_t i = 0; i < pages.size(); ++i) {
    halyard::copy(page, cache.view().subview(pages[i].offset, kPageSize));
    right += page == contents(i) ? 1 : 0;
  }
  std::cout << right << " of " << pages.size() << " pages are right\n";
  return prefiller.succeeded() && right == pages.size();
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
