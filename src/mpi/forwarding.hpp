#pragma once

#include <atomic>

// How a library with another ABI reaches the functions of libmpi_abi.
namespace halyard::mpi {

/// Loads libmpi_abi if need be. Ends the process with a message if that fails.
void* find_function(const char* name);

/// A function of libmpi_abi, which is looked up when it is first needed.
class LazyFunction {
 public:
  explicit constexpr LazyFunction(const char* name) noexcept : name_{name} {}

  template <class Function>
  [[nodiscard]] Function* as() {
    void* address = address_.load(std::memory_order_acquire);
    return reinterpret_cast<Function*>(address != nullptr ? address : look_up());
  }

 private:
  [[gnu::cold]] void* look_up();

  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

}  // namespace halyard::mpi

/// libmpi_abi's function of that name, by its profiling name.
#define HALYARD_MPI_FORWARDED(symbol)                                   \
  ([] {                                                                 \
    static constinit halyard::mpi::LazyFunction forwarded{"P" #symbol}; \
    return forwarded.as<decltype(symbol)>();                            \
  }())
