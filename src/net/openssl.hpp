#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <halyard/core/error.hpp>
#include <string>

#include "core/floating_point.hpp"
#include "core/fork.hpp"

namespace halyard::openssl {

/// Surrounds calls that take OpenSSL's process-wide locks, which a forked child must not inherit.
class Call {
 public:
  // Without its exit handler, OpenSSL still works for a static worker that ends later.
  Call() { ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr); }

 private:
  ForkDelay delay_;
  MaskedTraps masked_;
};

/// Throws `transport_failure` with OpenSSL's reason, unless the call `succeeded`.
inline void require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ::ERR_reason_error_string(::ERR_peek_last_error());
  ::ERR_clear_error();
  throw system_error{Error::transport_failure,
                     std::string{"OpenSSL failed: "} + (reason == nullptr ? "no reason" : reason)};
}

}  // namespace halyard::openssl
