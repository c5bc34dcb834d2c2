#include "memory/cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>
#include <string>
#include <vector>

#include "core/explained.hpp"
#include "core/loader_error.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard::cuda {
namespace {

struct Library {
  Functions functions;
  error_code obstacle;
  /// The primary context of each device, or null until its first use.
  std::vector<std::atomic<Context>> contexts;
};

std::string words_for(const Functions& functions, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  functions.error_name(result, &name);
  functions.error_text(result, &text);
  if (name == nullptr || text == nullptr) return concat("error ", static_cast<unsigned>(result));
  return concat(text, " (", name, ')');
}

Functions load_functions() {
  void* library = ::dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    throw system_error{Error::no_driver,
                       concat("there is no CUDA driver (", take_loader_error(), ')')};
  }
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(::dlsym(library, symbol));
    if (function != nullptr) return;
    throw system_error{Error::no_driver, concat("the CUDA driver is too old to have ", symbol)};
  };
  Functions functions;
#define HALYARD_FIND(name, symbol, ...) find(functions.name, #symbol);
  HALYARD_CUDA_FUNCTIONS(HALYARD_FIND)
#undef HALYARD_FIND
  functions.context_set_flags =
      reinterpret_cast<Result (*)(unsigned)>(::dlsym(library, "cuCtxSetFlags"));
  return functions;
}

int count_devices(const Functions& functions) {
  int count = 0;
  Result result = functions.init(0);
  if (result == Result::success) result = functions.device_count(&count);
  if (result != Result::success && result != Result::no_device) {
    throw system_error{Error::no_driver,
                       "the CUDA driver does not start: " + words_for(functions, result)};
  }
  if (count > 0) return count;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Halyard never changes the environment
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  throw system_error{
      Error::no_device,
      concat("the CUDA driver shows no device",
             visible == nullptr ? "" : concat(" with CUDA_VISIBLE_DEVICES='", visible, "'"))};
}

// Neither is ever destroyed, because buffers with static lifetimes may be freed later.
const Library& unstarted_library() {
  static const Library& only = *[] {
    auto* loaded = new Library;
    loaded->obstacle = attempt([&] { loaded->functions = load_functions(); });
    if (loaded->obstacle) least_checked_kind = MemoryKind::device;
    return loaded;
  }();
  return only;
}

Library& library() {
  static Library& only = *[] {
    auto* started = new Library{unstarted_library().functions, unstarted_library().obstacle, {}};
    if (started->obstacle) return started;
    started->obstacle = attempt([&] {
      started->contexts = std::vector<std::atomic<Context>>(
          static_cast<std::size_t>(count_devices(started->functions)));
    });
    if (started->obstacle) least_checked_kind = MemoryKind::device;
    return started;
  }();
  return only;
}

}  // namespace

const Functions& driver() {
  if (library().contexts.empty()) [[unlikely]]
    throw system_error{library().obstacle};
  return library().functions;
}

int device_count() { return static_cast<int>(library().contexts.size()); }

bool is_started() {
  static constinit std::atomic<bool> was_started = false;
  if (was_started.load(std::memory_order_relaxed)) return true;
  int count = 0;
  const Library& loaded = unstarted_library();
  if (loaded.obstacle || loaded.functions.device_count(&count) != Result::success) return false;
  return was_started = true;
}

error_code obstacle() { return library().obstacle; }

void fail(Result result, std::string_view action) {
  throw system_error{result == Result::out_of_memory ? Error::out_of_memory : Error::device_failure,
                     concat(action, ": ", words_for(driver(), result))};
}

int handle_of(int device) {
  int handle = 0;
  check(driver().device_get(&handle, device), "finding a device");
  return handle;
}

Context primary_context(int device) {
  std::atomic<Context>& known = library().contexts.at(static_cast<std::size_t>(device));
  Context context = known.load();
  if (context != nullptr) [[likely]]
    return context;
  check(driver().primary_retain(&context, handle_of(device)), concat("opening device ", device));
  return known = context;
}

bool is_in_use(int device) {
  unsigned flags = 0;
  int active = 0;
  driver().primary_state(handle_of(device), &flags, &active);
  return active != 0;
}

bool are_all_devices_peers() {
  if (!environment("CUDA_VISIBLE_DEVICES").empty()) return false;  // It may hide a peer's GPU.
  for (int one = 0; one < device_count(); ++one) {
    for (int other = 0; other < device_count(); ++other) {
      int can_access = 0;
      if (one != other) driver().can_access_peer(&can_access, handle_of(one), handle_of(other));
      if (one != other && can_access == 0) return false;
    }
  }
  return true;
}

bool is_capturing(Stream stream) {
  unsigned status = 0;
  const Result result = driver().stream_is_capturing(stream, &status);
  if (result != Result::capture_implicit) check(result, "asking about a queue");
  return status != 0 || result == Result::capture_implicit;
}

void require_no_capture(Stream stream) {
  if (!is_capturing(stream)) return;
  throw system_error{Error::bad_argument,
                     "the queue is capturing a CUDA graph, which cannot hold Halyard's operations"};
}

RelaxedCapture::~RelaxedCapture() { library().functions.exchange_capture_mode(&mode_); }

Scope::Scope(int device) {
  check(driver().context_push(primary_context(device)), "entering a device's context");
}

Scope::~Scope() {
  Context ours = nullptr;
  library().functions.context_pop(&ours);
}

}  // namespace halyard::cuda
