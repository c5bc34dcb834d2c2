#pragma once

#include <boost/asio/detail/config.hpp>
#include <boost/config/helper_macros.hpp>
#include <halyard/core/export.hpp>
#include <string_view>

// Asio is header-only, and the library shares its internals with the program. For each macro that
// changes those, a program calls a function that the library defines only for its own setting. So
// the linker reports a difference, and names the macro.

#define HALYARD_IS_DEFINED(macro) (std::string_view{BOOST_STRINGIZE(macro)} != #macro)

#ifdef BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE
#define HALYARD_ASIO_CACHE_SIZE BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE
#else
#define HALYARD_ASIO_CACHE_SIZE 2
#endif

/// Each macro's name, and its effect, which other macros and compiler options can also have.
#define HALYARD_FOR_EACH_ASIO_MACRO(X)                                                           \
  X(ENABLE_HANDLER_TRACKING, HALYARD_IS_DEFINED(BOOST_ASIO_ENABLE_HANDLER_TRACKING))             \
  X(CUSTOM_HANDLER_TRACKING, HALYARD_IS_DEFINED(BOOST_ASIO_CUSTOM_HANDLER_TRACKING))             \
  X(DISABLE_THREADS, !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_THREADS))                                \
  X(HAS_PTHREADS, HALYARD_IS_DEFINED(BOOST_ASIO_HAS_PTHREADS))                                   \
  X(DISABLE_THREAD_KEYWORD_EXTENSION,                                                            \
    !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_THREAD_KEYWORD_EXTENSION))                                \
  X(DISABLE_STD_ATOMIC_WAIT, !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_STD_ATOMIC_WAIT))                \
  X(DISABLE_EPOLL, !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_EPOLL))                                    \
  X(DISABLE_EVENTFD, !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_EVENTFD))                                \
  X(DISABLE_TIMERFD, !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_TIMERFD))                                \
  X(HAS_IO_URING, HALYARD_IS_DEFINED(BOOST_ASIO_HAS_IO_URING))                                   \
  X(NO_EXCEPTIONS, HALYARD_IS_DEFINED(BOOST_ASIO_NO_EXCEPTIONS))                                 \
  X(DISABLE_STD_EXCEPTION_PTR, HALYARD_IS_DEFINED(BOOST_ASIO_DISABLE_STD_EXCEPTION_PTR))         \
  X(NO_TYPEID, HALYARD_IS_DEFINED(BOOST_ASIO_NO_TYPEID))                                         \
  X(USE_TS_EXECUTOR_AS_DEFAULT, HALYARD_IS_DEFINED(BOOST_ASIO_USE_TS_EXECUTOR_AS_DEFAULT))       \
  X(RECYCLING_ALLOCATOR_CACHE_SIZE, HALYARD_ASIO_CACHE_SIZE)                                     \
  X(DISABLE_SMALL_BLOCK_RECYCLING, HALYARD_IS_DEFINED(BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING)) \
  X(DISABLE_STD_ALIGNED_ALLOC, !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_STD_ALIGNED_ALLOC) &&          \
                                   !HALYARD_IS_DEFINED(BOOST_ASIO_HAS_BOOST_ALIGN))              \
  X(DISABLE_VISIBILITY, HALYARD_IS_DEFINED(BOOST_ASIO_DISABLE_VISIBILITY))                       \
  X(ENABLE_VERSION_NAMESPACE, HALYARD_IS_DEFINED(BOOST_ASIO_VERSION_NAMESPACE))

namespace halyard::asio_macros {

// The call is an initialiser, because a linker may discard a mere reference.
#define HALYARD_CHECK_ASIO_MACRO(name, setting)                                    \
  template <int>                                                                   \
  HALYARD_API bool program_and_library_must_agree_on_BOOST_ASIO_##name() noexcept; \
  [[maybe_unused]] static const bool checked_##name =                              \
      program_and_library_must_agree_on_BOOST_ASIO_##name<static_cast<int>(setting)>();

// NOLINTNEXTLINE(readability-redundant-casting): only some settings are numbers
HALYARD_FOR_EACH_ASIO_MACRO(HALYARD_CHECK_ASIO_MACRO)

#undef HALYARD_CHECK_ASIO_MACRO

}  // namespace halyard::asio_macros
