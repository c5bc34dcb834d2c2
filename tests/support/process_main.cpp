#include <cstdlib>

#include "support/catch.hpp"
#include "support/process.hpp"

#ifdef __SANITIZE_ADDRESS__
// UCX 1.22 forgets an endpoint's table of segments if the peer has gone before it could attach the
// first. An endpoint that Halyard leaked would still be reported itself.
extern "C" const char* __lsan_default_suppressions() { return "leak:kh_resize_uct_mm_remote_seg"; }
#endif

#ifdef __SANITIZE_THREAD__
// OpenSSL reads its table of algorithm names with no lock. It publishes each entry with an atomic
// store, which ThreadSanitizer cannot see in a library that was built without it.
extern "C" const char* __tsan_default_suppressions() { return "race:^ossl_ht_get$"; }
#endif

int main(int argc, char** argv) {
  if (const auto status = test::run_if_child(argc, argv)) return *status;
  // Keeps the tests away from the user's own key file.
  ::setenv("HALYARD_KEY", test::kDefaultKey, 1);  // NOLINT(concurrency-mt-unsafe): no thread yet
  return test::run_catch(argc, argv);
}
