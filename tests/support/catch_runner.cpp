#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

namespace test {

// NOLINTNEXTLINE(misc-use-internal-linkage): support/catch.hpp declares it, but needs Halyard
int run_catch(int argc, char** argv) { return Catch::Session{}.run(argc, argv); }

}  // namespace test
