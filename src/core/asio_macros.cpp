#include <halyard/core/detail/asio_macros.hpp>

static_assert(HALYARD_IS_DEFINED(BOOST_ASIO_HAS_THREADS),
              "Halyard needs Asio's threads: do not define the macro BOOST_ASIO_DISABLE_THREADS");

namespace halyard::asio_macros {

#define HALYARD_ACCEPT_ASIO_MACRO(name, setting)                        \
  template <int>                                                        \
  bool program_and_library_must_agree_on_BOOST_ASIO_##name() noexcept { \
    return true;                                                        \
  }                                                                     \
  template bool                                                         \
  program_and_library_must_agree_on_BOOST_ASIO_##name<static_cast<int>(setting)>() noexcept;

// NOLINTNEXTLINE(readability-redundant-casting): only some settings are numbers
HALYARD_FOR_EACH_ASIO_MACRO(HALYARD_ACCEPT_ASIO_MACRO)

}  // namespace halyard::asio_macros
