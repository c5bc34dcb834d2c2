// PMIx, as Open MPI's mpirun and Slurm serve it. Its library is loaded only when it is needed, so
// the few declarations here follow the PMIx standard's ABI instead of a header.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "bootstrap/give_up.hpp"
#include "bootstrap/launcher.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/loader_error.hpp"
#include "core/process.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

struct Process {
  std::array<char, 256> job{};
  std::uint32_t rank = 0;
};

struct Value {
  enum Type : std::uint16_t { kBool = 1, kString = 3, kInt = 6 };

  std::uint16_t type = 0;
  /// C's union. Its first word is a number, or the address of a string.
  std::array<std::uintptr_t, 3> data{};
};

struct Info {
  Info(std::string_view name, Value::Type type, std::uintptr_t number) : value{type, {number}} {
    name.copy(key.data(), key.size() - 1);
  }

  std::array<char, 512> key{};
  std::uint32_t flags = 0;
  Value value;
};

constexpr std::uint32_t kAllRanks = UINT32_MAX - 1;
constexpr std::uint8_t kGlobalScope = 3;
constexpr int kTimeoutStatus = -24;

constexpr const char* kLibraryName = "libpmix.so.2";

// The path of the PMIx library that the launcher has loaded. That one is sure to match the
// launcher, and may be on no search path.
std::string launchers_library() {
  // Scripts may stand between the launcher and this process.
  for (pid_t process = ::getppid(); process > 0; process = parent_of(process)) {
    std::ifstream mappings = file_reader(concat("/proc/", process, "/maps"));
    for (std::string line; std::getline(mappings, line);) {
      if (line.find(concat('/', kLibraryName)) != std::string::npos)
        return line.substr(line.find('/'));
    }
  }
  return {};
}

void* load_library() {
  std::vector<std::string> places{environment("HALYARD_PMIX_LIBRARY")};
  if (places.front().empty()) places = {launchers_library(), kLibraryName};
  std::string reasons;
  for (const std::string& place : places) {
    if (place.empty()) continue;
    // Global, because its plug-ins look for its symbols.
    if (void* library = ::dlopen(place.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
    reasons += concat("; ", take_loader_error());
  }
  give_up("PMIX_NAMESPACE is set, but PMIx cannot be loaded; HALYARD_PMIX_LIBRARY can name it" +
          reasons);
}

class Pmix final : public Launcher {
 public:
  Pmix() {
    const std::string job = environment("PMIX_NAMESPACE");
    // With no server, PMIx may quietly make this process a job of its own.
    const int status = find<int(Process*, Info*, std::size_t)>("PMIx_Init")(&self_, nullptr, 0);
    check(status, concat("reach the launcher of PMIX_NAMESPACE=", job));
    if (job != self_.job.data()) give_up(concat("PMIx found no launcher for PMIX_NAMESPACE=", job));
    size_ = static_cast<int>(get(kAllRanks, "pmix.job.size")->data[0] & UINT32_MAX);
    rank_ = static_cast<int>(self_.rank);
    if (size_ < 1 || rank_ < 0 || rank_ >= size_) give_up("PMIx gave a rank outside its job");
  }

  void publish(const std::string& own, Deadline deadline) override {
    out_of_step_ = true;
    key_ = concat("halyard-", ++round_);
    const std::string text = '.' + to_hex(own);  // The dot keeps the value from being empty.
    Value value{Value::kString, {reinterpret_cast<std::uintptr_t>(text.c_str())}};
    check(find<int(std::uint8_t, const char*, Value*)>("PMIx_Put")(kGlobalScope, key_.c_str(),
                                                                   &value),
          "put");
    check(find<int()>("PMIx_Commit")(), "commit");

    const auto left = std::chrono::ceil<std::chrono::seconds>(deadline - Deadline::clock::now());
    // Without collecting, a get would ask the owner's host, and might wait there for a dead rank.
    const std::array options{
        Info{"pmix.collect", Value::kBool, 1},
        Info{"pmix.timeout", Value::kInt,
             static_cast<std::uintptr_t>(std::clamp<long>(left.count(), 1, INT_MAX))}};
    const Process everyone{self_.job, kAllRanks};
    check(find<int(const Process*, std::size_t, const Info*, std::size_t)>("PMIx_Fence")(
              &everyone, 1, options.data(), options.size()),
          "wait for all ranks to join");
    out_of_step_ = false;
  }

  std::string fetch(int rank, Deadline /*deadline*/) override {
    out_of_step_ = true;
    const auto theirs = get(static_cast<std::uint32_t>(rank), key_);
    if (theirs->type != Value::kString) give_up(concat("PMIx lost the words of rank ", rank));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is a union in C
    const Owned<char> words{reinterpret_cast<char*>(theirs->data[0]), std::free};
    out_of_step_ = false;
    return from_hex(words.get() + 1);
  }

  void finalize() override { find<int(const Info*, std::size_t)>("PMIx_Finalize")(nullptr, 0); }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(void*)>;

  template <class Function>
  Function* find(const char* name) const {
    void* address = ::dlsym(library_, name);
    if (address == nullptr) give_up(concat("the PMIx library has no ", name));
    return reinterpret_cast<Function*>(address);
  }

  void check(int status, const std::string& action) const {
    if (status == 0) return;
    if (status == kTimeoutStatus) throw system_error{timed_out(), "PMIx cannot " + action};
    give_up(
        concat("PMIx cannot ", action, ": ", find<const char*(int)>("PMIx_Error_string")(status)));
  }

  [[nodiscard]] Owned<Value> get(std::uint32_t rank, const std::string& key) const {
    const Process owner{self_.job, rank};
    Value* value = nullptr;
    check(find<int(const Process*, const char*, const Info*, std::size_t, Value**)>("PMIx_Get")(
              &owner, key.c_str(), nullptr, 0, &value),
          "get " + key);
    return {value, std::free};
  }

  void* library_ = load_library();
  Process self_;
  unsigned round_ = 0;
  std::string key_;
};

}  // namespace

std::unique_ptr<Launcher> connect_by_pmix() { return std::make_unique<Pmix>(); }

}  // namespace halyard::bootstrap
