#pragma once

#include <halyard/core/settings.hpp>

namespace halyard {

/// Throws `bad_setting`, naming the first setting that is out of range.
void validate(const Settings& settings);

}  // namespace halyard
