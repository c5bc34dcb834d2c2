#!/usr/bin/env bash
# The manual and the exports follow the table of functions. usage: table_test.sh LIB_DIR COMPILER
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"

"$2" -E -P -x c++ "$here/../../include/halyard/mpi/mpi.h" | grep -v typedef |
  grep -oP '\bP?MPIX?_\w+(?= ?\((?!\*))' | sort -u >declared
(($(wc -l <declared) == 2 * (662 + 9)))
nm --dynamic --defined-only --format=just-symbols "$1/libmpi_abi.so.1" | sort | diff - declared
