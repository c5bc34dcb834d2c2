#pragma once

#include <ucs/type/status.h>

#include <string_view>

namespace halyard::ucx {

/// Makes the library that holds the address `inside` call `replacement` for the function `name`,
/// which it imports. Other libraries are not affected. False if that could not be done.
bool redirect_import(const void* inside, std::string_view name, void* replacement);

/// The same for UCX's library of services, which is found by the address of one of its strings.
template <class Function>
bool redirect_in_libucs(std::string_view name, Function* replacement) {
  return redirect_import(ucs_status_string(UCS_OK), name, reinterpret_cast<void*>(replacement));
}

}  // namespace halyard::ucx
