#include "support/catch.hpp"
#include "support/process.hpp"

int main(int argc, char** argv) {
  if (const auto status = test::run_if_child(argc, argv)) return *status;
  return test::run_catch(argc, argv);
}
