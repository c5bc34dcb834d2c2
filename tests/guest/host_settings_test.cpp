// The floating-point mask, the locale and the signal mask are the program's own.

#include <cfenv>
#include <clocale>
#include <csignal>
#include <filesystem>
#include <locale>
#include <thread>

#include "guest/exchange.hpp"
#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

constexpr int kTraps = FE_ALL_EXCEPT;

void exchange_with_traps(const Line& /*parent*/, const Arguments& arguments) {
  const auto fabric = static_cast<Fabric>(std::stoi(arguments[0]));
  const int traps = arguments[1] == "never" ? 0 : kTraps;
  std::feclearexcept(FE_ALL_EXCEPT);
  if (arguments[1] == "before") ::feenableexcept(traps);
  {
    Loopback first{settings_for(fabric)};
    ::feenableexcept(traps);
    exchange_all_sizes(first, transport_of(fabric));
    first.peer = first.worker.connect(first.listener.address());
    first.other = first.listener.accept();
    exchange_all_sizes(first, transport_of(fabric));

    halyard::Settings with_long_frames = settings_for(fabric);
    with_long_frames.eager_threshold = 1 << 20;
    Loopback second{with_long_frames};
    exchange_all_sizes(second, transport_of(fabric));
  }
  EXPECT(::fegetexcept() == traps);
  EXPECT(std::fetestexcept(kTraps) == 0);
}

TEST_CASE("No floating-point trap fires and the program's mask and flags stay as they were") {
  const Fabric fabric = ALL_FABRICS;
  const std::string enabled = GENERATE("before", "after", "never");
  CAPTURE(fabric, enabled);
  CHECK(Process{exchange_with_traps, {std::to_string(static_cast<int>(fabric)), enabled}}
            .succeeded());
}

TEST_CASE("No floating-point trap fires in UCX's hooks when the program frees memory") {
  const std::string fabric = std::to_string(static_cast<int>(Fabric::tcp_by_ucx));
  CHECK(Process{exchange_with_traps, {fabric, "before"}, {"env", "-u", "UCX_MEM_MMAP_HOOK_MODE"}}
            .succeeded());
}

TEST_CASE("No floating-point trap fires when the ranks of a job first meet") {
  Job job{GENERATE(Layout::messages, Layout::tcp, Layout::tcp_by_ucx), 3, [](Rank& self) {
            std::feclearexcept(FE_ALL_EXCEPT);
            ::feenableexcept(kTraps);
            for (const std::size_t count : {1, 100'000}) {
              std::vector<int> numbers(count, self.rank);
              self.world.allreduce(numbers, halyard::max);
              EXPECT(numbers.back() == 2);
            }
            EXPECT(::fegetexcept() == kTraps);
          }};
  CHECK(job.succeeded());
}

struct GroupedDigits : std::numpunct<char> {
  [[nodiscard]] char do_thousands_sep() const override { return ' '; }
  [[nodiscard]] char do_decimal_point() const override { return ','; }
  [[nodiscard]] std::string do_grouping() const override { return "\1"; }
};

void exchange_with_grouped_digits(const Line& /*parent*/, const Arguments& /*arguments*/) {
  std::locale::global({std::locale::classic(), new GroupedDigits});
  Loopback ends;
  EXPECT(ends.listener.address() == "127.0.0.1:" + std::to_string(ends.listener.port()));
  exchange_all_sizes(ends, halyard::Transport::shared_memory, 1);
}

TEST_CASE("A C++ locale that groups digits changes no address") {
  CHECK(Process{exchange_with_grouped_digits}.succeeded());
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs

void make_turkish_locale(const Line& /*parent*/, const Arguments& arguments) {
  ::execlp("localedef", "localedef", "-i", "tr_TR", "-f", "ISO-8859-9", arguments[0].c_str(),
           nullptr);
  EXPECT(false);
}

void exchange_in_turkish(const Line& /*parent*/, const Arguments& /*arguments*/) {
  EXPECT(std::setlocale(LC_ALL, "tr_TR") != nullptr);
  ::setenv("HALYARD_CREDIT_BYTES", "1.5MIB", 1);
  halyard::Settings settings = halyard::Settings::from_environment();
  EXPECT(settings.credit_bytes == 3 << 19);
  settings.ucx["RNDV_THRESH"] = "INF";
  settings.ucx["KEEPALIVE_INTERVAL"] = "20.5s";
  Loopback ends{settings};
  exchange_all_sizes(ends, halyard::Transport::shared_memory, 1);
  EXPECT(std::localeconv()->decimal_point == ","sv);

  error_code error;
  ends.worker.connect("h\xF6st:1", error);
  EXPECT(error == Error::bad_address);
}

// NOLINTEND(concurrency-mt-unsafe)

TEST_CASE("A C locale with a decimal comma and a dotless i changes no setting") {
  std::string folder = std::filesystem::temp_directory_path() / "halyard-XXXXXX";
  REQUIRE(::mkdtemp(folder.data()) != nullptr);
  if (Process{make_turkish_locale, {folder + "/tr_TR"}}.succeeded()) {
    CHECK(Process{exchange_in_turkish, {}, {"env", "LOCPATH=" + folder}}.succeeded());
  } else {
    WARN("SKIPPED because it takes localedef and the sources of the locales");
  }
  std::filesystem::remove_all(folder);
}

void wait_for_own_signal(const Line& /*parent*/, const Arguments& /*arguments*/) {
  const Loopback ends;
  sigset_t wanted{};
  ::sigemptyset(&wanted);
  ::sigaddset(&wanted, SIGTERM);
  sigset_t before{};
  ::pthread_sigmask(SIG_BLOCK, &wanted, &before);
  EXPECT(::sigismember(&before, SIGTERM) == 0);
  ::kill(::getpid(), SIGTERM);
  int signal = 0;
  EXPECT(::sigwait(&wanted, &signal) == 0);
}

TEST_CASE("UCX's thread takes no signal that the program waits for") {
  CHECK(Process{wait_for_own_signal}.succeeded());
}

}  // namespace
}  // namespace test
