#pragma once

#include <string_view>

namespace halyard::ucx {

/// Makes the library that holds the address `inside` call `replacement` for the function `name`,
/// which it imports. Other libraries are not affected. False if that could not be done.
bool redirect_import(const void* inside, std::string_view name, void* replacement);

}  // namespace halyard::ucx
